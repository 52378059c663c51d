"""Finds S3's credentials, region and endpoint where the AWS tools do."""

import os
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

from pipelines.core.errors import ConfigError
from pipelines.fetcher.clients.client import require
from pipelines.fetcher.failures import Failed

# obstore asks again five minutes before this. botocore then renews them if their time is near.
_TRUSTED_FOR = timedelta(minutes=5, seconds=30)


def s3_arguments(origin: str, config: dict[str, Any]) -> dict[str, Any]:
    """`config` with what it leaves open. obstore knows no profiles, so botocore reads those."""
    config, env = dict(config), os.environ
    profile = config.pop("profile", None)
    has_keys = {"access_key_id", "aws_access_key_id"} & config.keys() or (
        env.get("AWS_ACCESS_KEY_ID") and not profile
    )
    found = {
        "endpoint": env.get("AWS_ENDPOINT_URL_S3") or env.get("AWS_ENDPOINT_URL"),
        "region": env.get("AWS_REGION") or env.get("AWS_DEFAULT_REGION"),
    }
    is_signed = not config.get("skip_signature")
    has_file = os.path.exists(os.path.expanduser(env.get("AWS_CONFIG_FILE", "~/.aws/config")))
    if has_file or (is_signed and not has_keys):
        require("botocore", origin, "s3")
        session, stored = _session(profile)
        found["endpoint"] = found["endpoint"] or stored.get("endpoint_url")
        found["region"] = found["region"] or stored.get("region")
        if is_signed and not has_keys:
            config["credential_provider"] = _provider(session)
    return {name: value for name, value in found.items() if value} | config


def _session(profile: str | None) -> tuple[Any, dict[str, Any]]:
    import botocore.exceptions
    import botocore.session

    try:
        session = botocore.session.Session(profile=profile)
        return session, session.get_scoped_config()
    except botocore.exceptions.BotoCoreError as error:
        raise ConfigError(
            f"The AWS configuration cannot be used: {error}.\nCorrect it, or AWS_PROFILE."
        ) from None


def _provider(session: Any) -> Callable[[], dict[str, Any]]:
    def provide() -> dict[str, Any]:
        try:
            keys = session.get_credentials().get_frozen_credentials()
        except Exception:  # there are none, or the program that gives them has failed
            raise Failed(401, "NoCredentials") from None
        return {
            "access_key_id": keys.access_key,
            "secret_access_key": keys.secret_key,
            "token": keys.token,
            "expires_at": datetime.now(UTC) + _TRUSTED_FOR,
        }

    return provide
