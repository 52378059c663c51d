"""The `tune` action."""

from dataclasses import dataclass
from typing import Any

import pydantic

from pipelines.assembly.pipeline import assemble
from pipelines.components.options import Seconds
from pipelines.components.registry import ACTIONS
from pipelines.core.errors import ConfigError
from pipelines.diagnostics.tuning import Tuner
from pipelines.system.cores import usable_cores
from pipelines.workers.mode_choice import WorkerSettings


@ACTIONS.add("tune")
@dataclass(frozen=True)
class TuneAction:
    """Tries threads, processes and prefetch depths, and prints the best overrides on its last line.

    It tries no workers too. A trial takes at least two batches for each worker. Rates within 5% are
    a tie, which your own settings win, and a narrow winner must beat them a second time. Code that
    has not declared its `work` is never tried on more than one thread.

    Args:
        step_time: The seconds that your training step takes.
        seconds: It starts no trial after this time, and says how many it left out.
    """

    seconds: pydantic.PositiveFloat = 20.0
    step_time: Seconds = 0.0

    def __call__(self, config: dict[str, Any]) -> None:
        pipeline = assemble(config)
        if pipeline.job.source.capabilities.is_single_pass:
            raise ConfigError("Tuning reads the data several times.\nSave the pipe to a file.")
        tuner = Tuner(pipeline, self.seconds, self.step_time, usable_cores())
        print(f"{'samples/s':>11}{'waiting':>9}  settings")
        for trial in tuner.run():
            settings = "as configured" if trial is tuner.trials[0] else _overrides(trial.settings)
            print(
                f"{trial.samples_per_second:>11,.0f}{trial.waiting_share:>9.0%}  {settings}",
                flush=True,
            )
        if tuner.untried:
            print(f"\nTime ran out for {len(tuner.untried)} more settings: raise action.seconds.")
        best, own = tuner.conclude()
        if best is own:
            print("\nNothing tried beat the config's own settings by more than noise:")
        else:
            gain = best.samples_per_second / (own.samples_per_second or 1)
            print(f"\nBest, at {gain:.2f} times the speed of the config's own settings:")
        print(_overrides(best.settings))


def _overrides(settings: WorkerSettings) -> str:
    if settings.workers == 0:
        return "loader.workers=0"
    prefetch = "" if settings.prefetch == "auto" else f" loader.prefetch={settings.prefetch}"
    return f"loader.workers={settings.workers} loader.mode={settings.mode}{prefetch}"
