"""FLAC, Ogg, MP3 and the other formats that soundfile reads."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from pipelines import Content, DataError

from .failures import undecodable
from .recording import SECONDS_WORTH_A_SEEK, Recording

# A frame of an MP3 borrows bits from those before it, which a seek leaves unread.
_MP3_RUN_UP = 16384
_OPUS_RUN_UP_SECONDS = 1  # its predictors take that long to settle
_MP3_TRAILER_BYTES = 2048
_LONGEST_OGG_PAGE = 65307
_LONGEST_VORBIS_BLOCK = 8192
_UNKNOWN_LENGTH = 2**62


def open_with_libsndfile(content: Content, head: bytes, size: int) -> Recording | None:
    """None if it does not know the format, or would not find the true length."""
    if head.startswith(b"fLaC"):
        return _open_flac(content, head)
    if head[4:8] == b"ftyp" or head.startswith(b"\x1aE\xdf\xa3"):  # MP4 and Matroska
        return None
    import soundfile

    try:
        with _opened(content) as file:
            rate, length, channels = file.samplerate, file.frames, file.channels
            kind, coding, can_seek = file.format, file.subtype, file.seekable()
    except soundfile.LibsndfileError:
        return None
    run_up, seeks = 0, range(length if can_seek else 0)
    if kind == "MP3":
        if not _states_its_length(content, head):
            return None if find_spec("av") else _whole_mp3(content, size)
        run_up = _MP3_RUN_UP
    if kind == "OGG":
        if (last_page := _samples_of_last_page(content, head, size)) is None:
            return None
        if coding == "OPUS":
            run_up, seeks = _OPUS_RUN_UP_SECONDS * rate, range(SECONDS_WORTH_A_SEEK * rate, length)
        if coding == "VORBIS":  # a seek into the last page lands in the wrong place
            seeks = range(length - last_page - _LONGEST_VORBIS_BLOCK)
    if length >= _UNKNOWN_LENGTH:
        return None
    return Recording(rate, length, channels, partial(_read, content, "float32", run_up, seeks))


def _open_flac(content: Content, head: bytes) -> Recording | None:
    """Its first block has all that is needed, which spares opening it twice."""
    facts = int.from_bytes(head[18:26])
    rate, channels, bits = facts >> 44, (facts >> 41 & 7) + 1, (facts >> 36 & 31) + 1
    if not rate or not (length := facts % 2**36):  # written to a pipe
        return None
    dtype = "int16" if bits <= 16 else "float32"
    return Recording(rate, length, channels, partial(_read, content, dtype, 0, range(length)))


def _read(content: Content, dtype: str, run_up: int, seeks: range, start: int, stop: int) -> Any:
    """`seeks` are the places that a seek may go to."""
    import soundfile

    first = min(start - run_up, seeks.stop - 1)
    first = first if first in seeks else 0
    try:
        with _opened(content) as file:
            if first:
                file.seek(first)
            samples = _next_samples(file, stop - first, dtype)
    except soundfile.LibsndfileError as error:
        cause = f"it is damaged or cut short ({error.error_string.rstrip('.')})"
        raise undecodable(content.name, cause) from None
    if len(samples) < stop - first:
        raise undecodable(content.name, "it has fewer samples than its header says")
    return samples[start - first :]


def _next_samples(file: Any, count: int, dtype: str) -> Any:
    # soundfile would seek to where it is after the read, which decodes blocks of a FLAC again.
    file.seekable = lambda: False
    try:
        return file.read(out=np.empty((count, file.channels), dtype))
    finally:
        del file.seekable


@contextmanager
def _opened(content: Content) -> Iterator[Any]:
    import soundfile

    with ExitStack() as stack:
        # A file object is read through calls back into Python, which threads would wait for.
        source = content.local_path() or stack.enter_context(content.open())
        yield stack.enter_context(soundfile.SoundFile(source))


def _states_its_length(content: Content, head: bytes) -> bool:
    """Else libsndfile estimates it from the first frame, and stops there without a word."""
    if head.startswith(b"ID3"):
        tag_size = sum(byte << 7 * (3 - at) for at, byte in enumerate(head[6:10]))
        head = content.read(10 + tag_size, 64)
    at = max(head.find(b"Xing", 0, 64), head.find(b"Info", 0, 64))
    return at >= 0 and bool(int.from_bytes(head[at + 4 : at + 8]) & 1)


def _whole_mp3(content: Content, size: int) -> Recording:
    import soundfile

    with content.open() as stored, soundfile.SoundFile(stored) as file:
        samples = _next_samples(file, file.frames, "float32")
        if len(samples) == file.frames and stored.tell() < size - _MP3_TRAILER_BYTES:
            raise DataError(
                f"{content.name} is an MP3 that does not state its length, which needs PyAV.\n"
                'pip install "batch-pipelines[video]"'
            )
        return Recording.of(samples, file.samplerate)


def _samples_of_last_page(content: Content, head: bytes, size: int) -> int | None:
    """None for files that were joined, of which libsndfile would read only the first."""
    tail = content.read(max(0, size - 2 * _LONGEST_OGG_PAGE))
    last = tail.rfind(b"OggS\0")
    segments = int.from_bytes(tail[last + 26 : last + 27])
    if last < 0 or last + 27 + segments + sum(tail[last + 27 :][:segments]) > len(tail):
        raise undecodable(content.name, "it is cut short")
    if tail[last + 14 : last + 18] != head[14:18]:  # the number of the stream
        return None
    before = tail.rfind(b"OggS\0", 0, last)
    earlier, end = (int.from_bytes(tail[at + 6 : at + 14], "little") for at in (before, last))
    return end - earlier if before >= 0 and earlier <= end else end
