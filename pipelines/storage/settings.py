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
