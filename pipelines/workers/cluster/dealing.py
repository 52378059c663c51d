"""Which actor gets the next step, so that a slow one does not set the pace."""

from statistics import median_low

from pipelines.workers.cluster.actor_handle import ActorHandle

_ASSUMED_SECONDS = 3.0
"""For a batch, until one has been timed."""
_SLACK, _LATE_AFTER_PACES, _LEAST_LATE_SECONDS = 1.5, 3, 0.05
_RETRIED_AFTER_PACES = 20


class Dealer:
    """For one moment. `window` is how many steps are given out ahead."""

    def __init__(self, actors: list[ActorHandle], window: int, depth: int, now: float) -> None:
        self._actors, self._depth, self._now = actors, depth, now
        for queue in (each.batches for each in actors if not each.batches.calls):
            if queue.pace and now - queue.answered_at > _RETRIED_AFTER_PACES * queue.pace:
                queue.forget_pace()  # it may have recovered
        known = [pace for each in actors if (pace := each.batches.pace)]
        self._usual = median_low(known) if known else _ASSUMED_SECONDS
        self._paces = {
            each: max(each.batches.pace or self._usual, each.batches.busy_for(now))
            for each in actors
        }
        due = _SLACK * window / sum(1 / pace for pace in self._paces.values())
        self._due = max(due, 2 * min(self._paces.values()))
        """By when the others will have made all the steps before it."""

    def next_actor(self) -> ActorHandle | None:
        """The one that would finish first, or None if it is better to wait for a busy one."""
        with_room = (each for each in self._actors if len(each.batches.calls) < self._depth)
        best = min(with_room, key=self._finishes_in, default=None)
        return best if best and self._finishes_in(best) <= self._due else None

    def second_actor(self, makers: list[ActorHandle]) -> ActorHandle | None:
        """An idle one to make a step too, if its makers are late. Any of their answers will do."""
        idle = (each for each in self._actors if not each.batches.calls)
        if best := min(idle, key=self._finishes_in, default=None):
            late = max(_LEAST_LATE_SECONDS, _LATE_AFTER_PACES * self._paces[best])
            # A step that is slow wherever it runs is not to occupy everyone.
            late *= 4 ** (len(makers) - 1)
            if all(each.batches.busy_for(self._now) > late for each in makers):
                return best
        return None

    def _finishes_in(self, actor: ActorHandle) -> float:
        return (len(actor.batches.calls) + 1) * self._paces[actor]
