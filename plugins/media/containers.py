"""Opens a file with PyAV, and remembers what was found out about it."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any, Generic, TypeVar

from pipelines import Content

from .failures import cut_short, undecodable

T = TypeVar("T")

# FFmpeg would also follow a playlist to other files and hosts, and draw a text file as a video.
_FORMATS = (
    "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,mxf,nut,rm,dv,ivf,gif,apng,yuv4mpegpipe,h264,hevc,"
    "m4v,mpegvideo,obu,aac,ac3,eac3,dts,mp3,flac,wav,w64,aiff,au,caf,amr,ape,wv,tta,nistsphere"
)
_MOST_BOXES = 64
_MOST_BYTES_REMEMBERED = 64 << 20
_BYTES_OF_AN_ENTRY = 1024


@contextmanager
def opened(content: Content, **codec_options: str) -> Iterator[Any]:
    """`codec_options` are for the decoders with which FFmpeg tries the streams."""
    import av

    options = {"format_whitelist": _FORMATS, "protocol_whitelist": "file"}
    # Older releases refuse tags that are not UTF-8, and newer ones lack the option.
    lenience = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
    try:
        with ExitStack() as stack:
            source = content.local_path() or stack.enter_context(content.open())
            yield stack.enter_context(
                av.open(source, "r", options=codec_options, container_options=options, **lenience)
            )
    except av.FFmpegError as error:
        if isinstance(error, MemoryError):
            raise
        cause = f"it is damaged, or in no known format ({error.strerror})"
        raise undecodable(content.name, cause) from error


def require_whole(content: Content) -> None:
    """FFmpeg takes a file that is cut short for a shorter one."""
    size = content.size
    with content.open() as file:
        stated = _stated_size(file, size)
    if stated > size:
        raise cut_short(content.name, size, stated)


def _stated_size(file: IO[bytes], size: int) -> int:
    head = file.read(256)
    if head[4:8] == b"ftyp":
        return _end_of_boxes(file, size)
    if head.startswith(b"RIFF") and head[8:12] == b"AVI ":
        stated = int.from_bytes(head[4:8], "little")  # some writers count the first 8 bytes too
        return 0 if stated == 2**32 - 1 else stated
    if head.startswith(b"\x1aE\xdf\xa3") and (at := head.find(b"\x18S\x80g") + 4) > 4:
        # The leading zeros of Matroska's numbers give their width, and all ones is "unknown".
        width = 9 - int.from_bytes(head[at : at + 1]).bit_length()
        stated = int.from_bytes(head[at : at + width]) % 2 ** (7 * width)
        return 0 if stated == 2 ** (7 * width) - 1 else at + width + stated
    return 0


def _end_of_boxes(file: IO[bytes], size: int) -> int:
    """Of the samples in an MP4. Phones append data that is no box."""
    at = end = 0
    for _ in range(_MOST_BOXES):
        file.seek(at)
        header = file.read(16)
        length = int.from_bytes(header[:4])
        length = int.from_bytes(header[8:]) if length == 1 else length
        at += length
        end = at if header[4:8] == b"mdat" else end
        if length < 8 or at >= size:
            break
    return end


class Surveys(Generic[T]):
    """Finding the length takes a pass over the file, which its next clip should not repeat."""

    def __init__(self, survey: Callable[[Content], T]) -> None:
        self._survey, self._bytes = survey, 0
        self._known: dict[tuple[str, int], T] = {}

    def of(self, content: Content) -> T:
        if type(content) is Content:  # bytes in memory have no name of their own
            return self._survey(content)
        key = content.name, content.size
        if (found := self._known.get(key)) is None:
            found = self._survey(content)
            self._bytes += _BYTES_OF_AN_ENTRY + getattr(found, "nbytes", 0)
            if self._bytes > _MOST_BYTES_REMEMBERED:
                self._known, self._bytes = {}, 0
            self._known[key] = found
        return found
