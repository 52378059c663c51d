"""The `storage` section of a config."""

import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic

from pipelines.core.hashing import key_of
from pipelines.fetcher.client_options import ClientOptions
from pipelines.fetcher.objects import FetcherSettings

REMOTE_SECTION = "remote"
_USUAL_REQUESTS = 128

_Amount = Annotated[float, pydantic.Field(ge=0, allow_inf_nan=False)]


@dataclass(frozen=True)
class StorageSettings:
    """How files in a bucket or on the web are reached and cached.

    ```yaml
    storage:
      cache_gb: 200
      options: {endpoint: "https://minio.example.com", region: eu-west-1}
    ```

    Credentials, what is fetched when, and the limits are in docs/reference/buckets.md.

    Args:
        cache_gb: The most disk space for fetched data, for all ranks of a machine together. `auto`
            is half of the free space, counting what the cache holds as free. `0` keeps nothing on
            disk.
        options: For the client: `endpoint`, `region`, `anonymous`, `profile`, `headers` and others.
            They may be grouped by scheme, bucket or server.
        index_dir: A folder or URL through which machines share their indexes. Nothing else is ever
            written to a store.
        requests: The most requests in flight for each loader. `auto` is 128.
        patience: For how many seconds a failing request is retried.
    """

    cache_gb: _Amount | Literal["auto"] = "auto"
    requests: pydantic.PositiveInt | Literal["auto"] = "auto"
    index_dir: str | None = None
    patience: _Amount = 120.0
    options: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        ClientOptions(self.options or {})  # refuses wrong ones before any fetcher starts

    def for_fetcher(self, cache_dir: Path, data_name: str) -> FetcherSettings:
        return FetcherSettings(
            cache_dir / REMOTE_SECTION,
            None if self.cache_gb == "auto" else int(self.cache_gb * 1e9),
            _USUAL_REQUESTS if self.requests == "auto" else self.requests,
            self.patience,
            self.options or {},
            key_of(data_name) >> 1,
            secrets.token_hex(8),
        )
