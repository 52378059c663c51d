"""The `profile` action."""

from dataclasses import dataclass
from typing import Any

import pydantic

from pipelines.assembly.pipeline import assemble
from pipelines.cli.output import checked_output, write_output
from pipelines.cli.pages.profile_page import chrome_trace, profile_page
from pipelines.cli.terminal import aligned, duration, execution, labelled, spelled_fetching
from pipelines.components.options import Positive, Seconds
from pipelines.components.registry import ACTIONS
from pipelines.core.errors import counted
from pipelines.diagnostics.profiling import profile
from pipelines.diagnostics.verdict import verdict
from pipelines.system.cores import usable_cores


@ACTIONS.add("profile")
@dataclass(frozen=True)
class ProfileAction:
    """Times each stage beside a pretend training step, and names the override most likely to help.

    Decoding and resizing are shown apart from the transform that happened to need the pixels. A
    step that overruns counts as waiting, and a stream's reading counts only while it holds batches
    up. The first batch is left out. Use an idle machine, since waiting for a core looks like
    waiting for storage.

    If all cores are busy, it recommends `loader.mode=ray`. In that mode each actor has a lane,
    placed by its node's clock.

    Args:
        step_time: The seconds that your training step takes.
        out: An `.html` file, which needs no network and runs no script. A trace for Perfetto goes
            beside it, as `.trace.json`.
        max_batches: Stops after this many.
        seconds: Stops after this time, if that comes first.
    """

    out: str | None = None
    step_time: Seconds = 0.0
    max_batches: Positive = 200
    seconds: pydantic.PositiveFloat = 10.0

    def __call__(self, config: dict[str, Any]) -> None:
        path = checked_output(self.out, (".html",)) if self.out else None
        pipeline = assemble(config)
        found = profile(pipeline, self.step_time, self.max_batches, self.seconds)
        sentence, stats, written = verdict(found, pipeline, usable_cores()), found.stats, []
        if path:
            written = [path, trace := path.with_suffix(".trace.json")]
            write_output(path, profile_page(found, sentence, trace.name))
            write_output(trace, chrome_trace(found))
        stages = {
            name: f"{duration(seconds):>9}{seconds / found.batch_seconds:>6.0%}"
            for name, seconds, *_ in found.stages
        }
        rate = f"{stats['samples_per_second']:,.0f} samples/s"
        sections = {
            "a batch": aligned(stages),
            "speed": [f"{rate} over {counted(stats['batches'], 'batch', 'batches')}"],
            "store": spelled_fetching(found.fetched),
            "waiting": [f"{stats['waiting_share']:.0%} of the time"],
            "mode": [execution(stats)],
            "wrote": map(str, written),
            "verdict": [sentence],
        }
        print(labelled(sections))
