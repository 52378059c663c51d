"""The `video` decoder."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from pipelines import Content, DeferredVideo, register

from .containers import Surveys
from .failures import require, undecodable
from .frame_index import FrameIndex, survey_video
from .frame_search import frames_at


@register.decoder("video")
class VideoDecoder:
    """Video, as T x H x W x 3 uint8. Needs the extra `video`.

    It gives every stored frame once, in the order of showing, upright, and in RGB by the file's own
    colour matrix and range. Those are the frames of `ffmpeg -i FILE -fps_mode passthrough -pix_fmt
    rgb24`. A variable frame rate is not evened out, and HDR is not tone-mapped. Interlaced frames
    stay so, and their colour is converted field by field.

    - After `random_clip`, only the clip is decoded, from the key frame before it. H.264 frames that
      it does not depend on are skipped.
    - The frame count in a header is not trusted. Each process reads through a file's packets once
      without decoding them, and keeps the frames' times, in at most 64 MB for all files.
    - MPEG streams, bare H.264, AVI with B-frames and rare codecs have to be decoded for that count.
      Bare streams and such AVI also cannot seek, and are decoded from the start. Copy long videos
      of these kinds into MP4 or Matroska.
    - These are bad samples: a file without video, an MP4, Matroska or AVI that is cut short, and a
      wanted frame that FFmpeg finds damaged. Playlists are refused.
    """

    work = "native"

    def __init__(self) -> None:
        require("The video decoder", "video", "av")
        self._indexes = Surveys(survey_video)

    def __call__(self, content: Content) -> DeferredVideo:
        index = self._indexes.of(content)
        size = (index.width, index.height) if index.turn.transposes else (index.height, index.width)
        return DeferredVideo((index.length, *size, 3), partial(_pictures, content, index))

    def signature(self) -> str:
        from importlib.metadata import version

        return version("av")


def _pictures(content: Content, index: FrameIndex, numbers: list[int]) -> Iterator[Any]:
    from av.video.reformatter import VideoReformatter

    converter, turn = VideoReformatter(), index.turn
    for number, frame in zip(numbers, frames_at(content, index, numbers), strict=True):
        if frame.is_corrupt:
            raise undecodable(content.name, f"its frame {number:,} is damaged")
        # As the ffmpeg program does, which also brings frames of another size to the first one's.
        pixels = converter.reformat(
            frame, index.width, index.height, "rgb24", interpolation="BICUBIC", threads=1
        ).to_ndarray()
        pixels = pixels.transpose(1, 0, 2) if turn.transposes else pixels
        yield pixels[:: -1 if turn.flips_rows else 1, :: -1 if turn.flips_columns else 1]
