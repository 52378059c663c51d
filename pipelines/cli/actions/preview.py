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
    """Makes the batch of one step again, says where its samples are, and writes it to `out`."""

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
            f"The batch has no pictures for {path}.\n"
            f"To see text and arrays, pass action.out={path.with_suffix('.html')}."
        )
    return picture_grid(replayed, rows, notes)
