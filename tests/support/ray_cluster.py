"""A real Ray cluster of several nodes on this machine, which reaches only loopback."""

import os
import tempfile
import threading
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock

from tests.support.servers import VARIABLES

# A lost node is then noticed within seconds, and not half a minute.
_HEALTH_CHECKS = {
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 500,
    "health_check_timeout_ms": 5000,
    "health_check_failure_threshold": 4,
}


class _Sink(BaseHTTPRequestHandler):
    """Takes Ray's usage report and, as the proxy, any request that is meant for another host."""

    def do_GET(self):
        self.server.asked.append(self.path)
        self.send_error(403)

    do_POST = do_PUT = do_HEAD = do_CONNECT = do_GET  # noqa: N815

    def log_message(self, *_):
        pass


class RayCluster:
    """The trainer is on the head, and each other node has its own cache folder."""

    def __init__(self, folder, stack, store_bytes, head_cpus):
        import ray.cluster_utils

        self._folder, self._store_bytes, self._added = folder, store_bytes, 0
        self._cluster = ray.cluster_utils.Cluster()
        stack.callback(self._cluster.shutdown)
        self._cluster.add_node(
            num_cpus=head_cpus,
            include_dashboard=False,
            object_store_memory=store_bytes,
            _system_config=_HEALTH_CHECKS,
        )
        self.address, self.nodes, self._removed = self._cluster.address, {}, []
        self.head_raylet = self._cluster.head_node.all_processes["raylet"][0].process.pid

    def add(self, name, cpus=1, shared=None):
        """Its workers find its name in NODE. `shared` is a resource that a test can ask for."""
        self.nodes[name] = self._cluster.add_node(
            num_cpus=cpus,
            resources={shared: 1} if shared else {},
            object_store_memory=self._store_bytes,
            env_vars={"NODE": name, "PIPELINES_CACHE": str(self.cache_of(name))},
        )

    def remove(self, name):
        # Only an atexit hook would hold it. Python 3.13 drops those in a forked child, which would
        # crash in the destructor of the node's connection.
        self._removed.append(self.nodes.pop(name))
        self._cluster.remove_node(self._removed[-1], allow_graceful=False)

    def cache_of(self, name):
        return self._folder / f"cache-of-{name}"


@contextmanager
def ray_cluster(store_bytes=200 << 20, head_cpus=0):
    with ExitStack() as stack:
        # Short, since the paths of sockets lie in it.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        sink = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), _Sink))
        sink.asked, url = [], f"http://127.0.0.1:{sink.server_port}"
        threading.Thread(target=sink.serve_forever, daemon=True).start()
        stack.callback(sink.shutdown)
        # Without this file Ray asks cloud metadata addresses where it runs.
        (folder / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        private = {
            "HOME": str(folder),
            "RAY_TMPDIR": str(folder),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": f"{url}/usage",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "AWS_ENDPOINT_URL": url,
            **VARIABLES,
            **dict.fromkeys(["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"], url),
            **dict.fromkeys(["no_proxy", "NO_PROXY"], "127.0.0.1,localhost"),
        }
        stack.enter_context(mock.patch.dict(os.environ, private))
        import ray

        assert not ray._private.ray_constants.ENABLE_RAY_CLUSTER, "Ray was imported too early."
        cluster = RayCluster(folder, stack, store_bytes, head_cpus)
        os.environ["RAY_ADDRESS"] = cluster.address
        stack.callback(ray.shutdown)
        yield cluster
        assert set(sink.asked) <= {"/usage"}, f"Ray asked for {sink.asked}."
