"""`storage.index_dir`: one machine builds an index, and the others take it from there."""

import secrets
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pipelines.core.errors import ConfigError, DataError, first_line, is_outage
from pipelines.core.progress import notice
from pipelines.core.urls import is_url
from pipelines.storage.index_sharing import IndexSharing
from pipelines.storage.remote.links import Links

_SETTLING_SECONDS, _POLL_SECONDS = 0.3, 1.0
_BEAT_SECONDS, _STALLED_SECONDS = 3.0, 20.0


class SharedIndexes(IndexSharing):
    """A builder keeps rewriting a marker beside the index. If two build, only time is lost."""

    def __init__(self, place: str, links: Links) -> None:
        super().__init__()
        self._place, self._links = place, links

    def obtain(
        self, name: str, draft: Path, is_sound: Callable[[], bool], build: Callable[[], None]
    ) -> None:
        """Fills `draft` from the shared place, or else by `build` and then shares it."""
        marker, token = f"{name}.building", secrets.token_hex(8).encode()
        seen, since, has_told, has_marked = None, time.monotonic(), False, False
        while not (self._get(name, draft) and is_sound()):
            now = draft.read_bytes() if self._get(marker, draft) else None
            if now != seen:
                seen, since = now, time.monotonic()
            if now is None or time.monotonic() - since > _STALLED_SECONDS:
                if not self._put(marker, token):
                    build()
                    return
                has_marked = True
                time.sleep(_SETTLING_SECONDS)  # of those that wrote at once, the last one builds
            elif now == token:
                with self._marking(marker, token):
                    build()
                    self._put(name, draft)
                return
            else:
                if not has_told:
                    notice(f"Another machine is building {self._place}/{name}.", any_rank=True)
                has_told = True
                time.sleep(_POLL_SECONDS)
        if has_marked:  # just as another machine finished
            self._delete(marker)

    @contextmanager
    def _marking(self, marker: str, token: bytes) -> Iterator[None]:
        ended = threading.Event()

        def beat() -> None:
            while not ended.wait(_BEAT_SECONDS):
                self._put(marker, b"%s %f" % (token, time.time()))

        (thread := threading.Thread(target=beat, name="index marker", daemon=True)).start()
        try:
            yield
        finally:
            ended.set()
            thread.join()
            self._delete(marker)

    def _get(self, name: str, target: Path) -> bool:
        path = f"{self._place}/{name}"
        if is_url(path):
            try:
                return bool(self._links.of(path).call("download_to", path, str(target)))
            except DataError as error:
                if is_outage(error):
                    raise
                return False  # as S3 answers for a missing key where listing is not allowed
        try:
            shutil.copyfile(path, target)
        except OSError:
            return False
        return True

    def _put(self, name: str, source: Path | bytes) -> bool:
        path = f"{self._place}/{name}"
        try:
            if is_url(path):
                sent = source if isinstance(source, bytes) else str(source)
                self._links.of(path).call("upload", path, sent)
                return True
            (draft := Path(f"{path}.{secrets.token_hex(4)}")).parent.mkdir(
                parents=True, exist_ok=True
            )
            if isinstance(source, bytes):
                draft.write_bytes(source)
            else:
                shutil.copyfile(source, draft)
            draft.replace(path)
        except (OSError, ConfigError, DataError) as error:
            cause = error.strerror if isinstance(error, OSError) else first_line(str(error))
            notice(
                f"storage.index_dir cannot be written, so the index is not shared: {cause}",
                any_rank=True,
            )
            return False
        return True

    def _delete(self, name: str) -> None:
        path = f"{self._place}/{name}"
        with suppress(OSError, DataError):
            if is_url(path):
                self._links.of(path).call("delete", path)
            else:
                Path(path).unlink()
