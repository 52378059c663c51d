"""Every other scheme, through fsspec."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from pipelines.core.errors import ConfigError, DataError, first_line
from pipelines.core.urls import scheme_of
from pipelines.fetcher.clients.client import Client, require
from pipelines.fetcher.failures import Failed
from pipelines.fetcher.objects import FolderContents, ObjectHead

_TAG_KEYS = ("ETag", "etag", "blob_id", "sha")
_VERSION_KEYS = (*_TAG_KEYS, "mtime", "LastModified", "modify", "created")


class FileSystemClient(Client):
    def __init__(self, origin: str, options: dict[str, Any]) -> None:
        self.place, scheme = origin, scheme_of(origin)
        require(
            *(("huggingface_hub", origin, "hf") if scheme == "hf" else ("fsspec", origin, "fsspec"))
        )
        import fsspec

        try:
            kind = fsspec.get_filesystem_class(scheme)
        except ValueError:
            raise DataError(  # it may be a bad row of a table
                f'{origin}: the scheme "{scheme}" is unknown.\n'
                "Use s3, gs, az, http, https or hf, or install the fsspec package that has it."
            ) from None
        except ImportError as error:
            raise ConfigError(f"{origin} needs a package that is missing.\n{error}") from None
        try:
            with _failing():
                self._files = kind(**kind._get_kwargs_from_urls(origin) | options)
        except TypeError as error:
            raise ConfigError(
                f"{origin} cannot be opened: {first_line(str(error))}.\nCheck storage.options."
            ) from None

    def head(self, url: str) -> ObjectHead:
        with _failing():
            self._files.invalidate_cache(self._path(url))
            info = self._files.info(self._path(url))
        if info["type"] == "directory":
            raise Failed(404)
        return _head_of(info, self.nonce)

    def get(self, url: str, start: int, stop: int) -> tuple[ObjectHead, bytes]:
        with _failing():
            data = self._files.cat_file(self._path(url), start=start, end=stop)
        return self.head(url), data  # afterwards, or it could be replaced in between

    def children(self, folder: str) -> FolderContents | None:
        with _failing():
            self._files.invalidate_cache(path := self._path(folder))
            if not self._files.isdir(path):
                return None
            infos = self._files.ls(path, detail=True)
        named = {info["name"].rstrip("/").rpartition("/")[2]: info for info in infos}
        folders = [name for name, info in named.items() if info["type"] == "directory"]
        # Some file systems spell a time otherwise in a listing than when they are asked for it.
        files = {
            name: _head_of(info, self.nonce) if any(map(info.get, _TAG_KEYS)) else None
            for name, info in named.items()
            if info["type"] != "directory"
        }
        return FolderContents(files, folders)

    def put(self, url: str, source: str | bytes) -> None:
        with _failing():
            self._files.makedirs(self._path(url).rpartition("/")[0], exist_ok=True)
            if isinstance(source, bytes):
                self._files.pipe_file(self._path(url), source)
            else:
                self._files.put_file(source, self._path(url))

    def delete(self, url: str) -> None:
        with _failing():
            self._files.rm_file(self._path(url))

    def _path(self, url: str) -> str:
        return str(self._files._strip_protocol(url))


def _head_of(info: Mapping[str, Any], nonce: str) -> ObjectHead:
    return ObjectHead.of(
        info["size"], next((info[key] for key in _VERSION_KEYS if info.get(key)), nonce)
    )


@contextmanager
def _failing() -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        raise Failed(404) from None
    except PermissionError:
        raise Failed(403) from None
    except TypeError:
        raise
    except Exception as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        is_for_good = isinstance(error, ValueError | NotImplementedError)
        raise Failed(status or (400 if is_for_good else None), type(error).__name__) from None
