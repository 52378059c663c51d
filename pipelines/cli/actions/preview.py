"""The `preview` action."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipelines.assembly.pipeline import Pipeline, assemble
from pipelines.cli.output import checked_output, write_output
from pipelines.cli.pages.grid import picture_grid
from pipelines.cli.pages.preview_page import preview_page
from pipelines.cli.terminal import Origins, labelled, spelled_fields
from pipelines.components.options import Count
from pipelines.components.registry import ACTIONS
from pipelines.core.errors import ConfigError, first_line
from pipelines.diagnostics.display import Display
from pipelines.diagnostics.inspection import describe_batch
from pipelines.diagnostics.replay import Replayed, replay
from pipelines.diagnostics.variations import changed


@ACTIONS.add("preview")
@dataclass(frozen=True)
class PreviewAction:
    """Makes the batch of any step again, and says where its samples come from.

    The random draws are the same. Give the seed and batch size of the run, and `sharding.rank` and
    `sharding.world_size` if it had several ranks. After a resume on other ranks, steps count as in
    an unbroken run on those.

    - Boxes and masks are drawn on their image, with a legend. Audio is a waveform from -1 to 1. A
      video, or the copies of a view, are up to nine frames from the first to the last. A volume is
      its middle slice. Mixed labels have their shares.
    - Normalisation is undone, also torchvision's and albumentations'.
    - With a collate function, it shows the samples that the function was given. A bad sample is
      named, and the rest shown.
    - Hindi and Korean labels in a PNG need the Noto fonts. An HTML page is one file that needs no
      network and runs no script, and data in it stays text.

    Args:
        out: A `.png` for a grid of images with their labels and captions, an `.html` for text,
            decoded tokens and arrays too, or a `.pt` for the batch itself.
        step: Counts from 0, as `loader.seek` does, and includes batches that skipping emptied.
        epoch: Without it, `step` counts from the start of training, or for a stream from that of
            epoch 0.
    """

    epoch: Count | None = None
    step: Count = 0
    out: str | None = None

    def __call__(self, config: dict[str, Any]) -> int:
        path = checked_output(self.out, (".png", ".html", ".pt")) if self.out else None
        pipeline = assemble(changed(config, loader={"skip_steps": None}))  # to see a spike
        replayed = replay(pipeline, self.epoch, self.step)
        if path:
            write_output(path, _content(path, replayed, pipeline))
        origins = Origins(replayed.origins)
        places = [f"{n:<4}{'; '.join(each)}" for n, each in enumerate(origins.short)]
        sections = {
            "batch": [replayed.title],
            "fields": spelled_fields(describe_batch(replayed.batch)) if places else [],
            "samples": [origins.heading, *places],
            "bad": map(first_line, replayed.skipped),
            "wrote": [str(path or "")],
        }
        print(labelled(sections))
        return 1 if replayed.skipped and not pipeline.job.skips else 0


def _content(path: Path, replayed: Replayed, pipeline: Pipeline) -> bytes:
    if path.suffix.lower() == ".pt":
        import torch

        from pipelines.batch.delivery import Delivery

        file, deliver = io.BytesIO(), Delivery(False, None, pipeline.gives_arrays).for_a_pass()
        torch.save(deliver(replayed.batch), file)
        return file.getvalue()
    display = Display(pipeline, replayed.kinds)
    rows = list(map(display, replayed.rows))
    notes = [f"Bad, and left out: {first_line(cause)}" for cause in replayed.skipped]
    if display.stretched:
        notes.append("Values outside 0 to 1 were stretched to be visible.")
    if path.suffix.lower() == ".html":
        return preview_page(replayed, rows, notes)
    if not (rows and rows[0].pictures):
        raise ConfigError(
            f"The batch has no images for {path}.\n"
            f"To see text and arrays, pass action.out={path.with_suffix('.html')}."
        )
    return picture_grid(replayed, rows, notes)
