"""Where a fit has stopped, and the counters that make Lightning go on from there."""

from typing import Any, NamedTuple


class Stop(NamedTuple):
    epoch: int
    batches: int
    """Those of this epoch that the optimizer has stepped on."""
    all_batches: int
    """The same for all epochs."""
    is_over: bool
    """Whether the epoch has no more batches."""


def has_run_last_batch(loop: Any) -> bool:
    progress = loop.epoch_loop.batch_progress
    return bool(progress.is_last_batch and progress.current.ready == progress.current.processed)


def stop_after(loop: Any, epoch: int, batches: int, is_over: bool) -> Stop:
    """No checkpoint holds gradients, so the batches of an unfinished accumulation do not count."""
    pending = 0 if is_over else batches % loop.trainer.accumulate_grad_batches
    all_batches = loop.epoch_loop.batch_progress.total.processed
    return Stop(epoch, batches - pending, all_batches - pending, is_over)


def goes_on_by_itself(loop: Any, stop: Stop) -> bool:
    """Lightning does from a checkpoint taken in or after validation, whose hooks it then ends."""
    inner = loop.epoch_loop
    return bool(
        loop.restarted_mid_epoch
        and inner.restarted_on_last
        and inner.batch_progress.current.processed == stop.batches > 0
    )


def go_to(loop: Any, stop: Stop) -> None:
    """Left alone, Lightning misreads the end of an epoch, or spoils the checkpoints after it."""
    inner, is_within = loop.epoch_loop, stop.batches > 0 and not stop.is_over
    if inner.restarted_on_train_batch_end and not inner._should_accumulate():
        inner._batches_that_stepped += 1  # the loggers' step, which is saved before it is raised

    epoch = stop.epoch + stop.is_over
    for counts in (loop.epoch_progress.current, loop.epoch_progress.total):
        _set(counts, begun=epoch + is_within, processed=epoch, completed=epoch)
    # Within an epoch, this is how a checkpoint from `on_train_batch_end` looks.
    progress = inner.batch_progress
    for counts, done in ((progress.current, stop.batches), (progress.total, stop.all_batches)):
        _set(counts, begun=done, processed=done, completed=done - is_within)
    progress.is_last_batch = False
    inner._batches_that_stepped -= is_within

    loop._restarting = inner.restarting = is_within
    loop.update_restart_stage()


def reopen_epoch(checkpoint: dict[str, Any], epoch: int) -> None:
    """Lightning counts an epoch as done even if `max_steps` or `max_time` has cut it short."""
    for counts in checkpoint["loops"]["fit_loop"]["epoch_progress"].values():
        counts.update(ready=epoch + 1, started=epoch + 1, processed=epoch, completed=epoch)


def _set(counts: Any, begun: int, processed: int, completed: int) -> None:
    counts.ready = counts.started = begun
    counts.processed, counts.completed = processed, completed
