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
    """T x H x W x C uint8: every stored frame, upright and in RGB."""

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
