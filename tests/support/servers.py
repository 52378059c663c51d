"""Real servers on loopback: SeaweedFS or else moto for S3, nginx or else aiohttp for the web."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

KEYS = {"FIRSTKEY": "first-s3cr3t-of-the-tests", "SECONDKEY": "second-s3cr3t-of-the-tests"}
# No client is to look for credentials in the user's files, or at a metadata address.
VARIABLES = {
    "AWS_ACCESS_KEY_ID": "FIRSTKEY",
    "AWS_SECRET_ACCESS_KEY": KEYS["FIRSTKEY"],
    "AWS_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": "/nonexistent",
    "AWS_SHARED_CREDENTIALS_FILE": "/nonexistent",
}
_AIOHTTP = """
import sys
from aiohttp import web
application = web.Application()
application.router.add_static("/", sys.argv[1], show_index=True)
web.run_app(application, host="127.0.0.1", port=int(sys.argv[2]), print=None)
"""
_NGINX = """daemon off; master_process off; pid nginx.pid; error_log stderr; {user} events {{}}
http {{
    access_log off; client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .;
    server {{ listen 127.0.0.1:{port}; root "{root}"; autoindex on; absolute_redirect off; }}
}}"""


def free_ports(count):
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


@contextmanager
def running(command, port, folder):
    with open(Path(folder, f"server-{port}.log"), "w") as log:
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, cwd=folder)
    try:
        deadline = time.monotonic() + 120
        while True:
            with socket.socket() as probe:
                if not probe.connect_ex(("127.0.0.1", port)):
                    break
            assert process.poll() is None, Path(log.name).read_text()[-3000:]
            assert time.monotonic() < deadline, f"{command[0]} did not start"
            time.sleep(0.05)
        yield port
    finally:
        process.kill()
        process.wait()


def s3_server(folder):
    """A context that gives its port."""
    port, *others = free_ports(8)
    if not shutil.which("weed"):
        return running(
            [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port], port, folder
        )
    credentials = [{"accessKey": key, "secretKey": secret} for key, secret in KEYS.items()]
    identity = {"name": "tests", "credentials": credentials, "actions": ["Admin"]}
    Path(folder, "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [
        f"{part}.port{kind}"
        for part in ("s3", "master", "volume", "filer")
        for kind in ("", ".grpc")
    ]
    command = ["weed", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3"]
    command += [f"-{name}={number}" for name, number in zip(names, [port, *others], strict=True)]
    command += [
        "-master.telemetry=false",
        "-master.peers=none",
        "-s3.port.iceberg=0",
        "-s3.config=s3.json",
    ]
    command += ["-volume.max=2000", "-master.volumeSizeLimitMB=2000"]
    command += ["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]
    return running(command, port, folder)


def web_server(root, folder, ranges):
    (port,) = free_ports(1)
    if not ranges:
        command = [sys.executable, "-m", "http.server", "-b", "127.0.0.1", "-d", root, port]
    elif shutil.which("nginx"):
        user = "user root;" if os.geteuid() == 0 else ""
        Path(folder, "nginx.conf").write_text(_NGINX.format(port=port, root=root, user=user))
        command = ["nginx", "-p", folder, "-e", "stderr", "-c", Path(folder, "nginx.conf")]
    else:
        command = [sys.executable, "-c", _AIOHTTP, root, port]
    return running(command, port, folder)


class Bucket:
    """Written through boto3, since a process that has used obstore cannot fork."""

    def __init__(self, port, name):
        import boto3
        import botocore.config

        self.name = name
        self.client = boto3.session.Session().client(
            "s3",
            endpoint_url=f"http://127.0.0.1:{port}",
            aws_access_key_id="FIRSTKEY",
            aws_secret_access_key=KEYS["FIRSTKEY"],
            region_name="us-east-1",
            config=botocore.config.Config(
                retries={"max_attempts": 8}, request_checksum_calculation="when_required"
            ),
        )
        self.client.create_bucket(Bucket=name)

    def put(self, key, data):
        self.client.put_object(Bucket=self.name, Key=key, Body=data)

    def upload(self, folder, prefix):
        """Gives the URL of the copy."""

        def put(path):
            self.put(
                f"{prefix}/{path.relative_to(folder).as_posix()}".lstrip("/"), path.read_bytes()
            )

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(put, filter(Path.is_file, Path(folder).rglob("*"))))
        return f"s3://{self.name}/{prefix}"

    def keys(self, prefix):
        found = self.client.list_objects_v2(Bucket=self.name, Prefix=prefix)
        return [each["Key"] for each in found.get("Contents", [])]
