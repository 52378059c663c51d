import heapq
from itertools import count

import pytest

from pipelines.workers.cluster.actor_handle import ActorHandle, Call, CallResult
from pipelines.workers.cluster.dealing import Dealer


def simulated_rate(paces, steps=2000):
    """Batches in a unit of time, delivered in order, from actors that take so long over each."""
    actors, window = (
        [ActorHandle(seat, None, None) for seat in range(len(paces))],
        2 * len(paces) + 1,
    )
    makers, done, ends, free_at, ties = {}, set(), [], [0.0] * len(paces), count()
    now, head = 0.0, 0
    while head < steps:
        dealer = Dealer(actors, window, 2, now)
        for step in sorted(set(range(head, head + window)) - done):
            own = makers.setdefault(step, [])
            if actor := dealer.second_actor(own) if own else dealer.next_actor():
                own.append(actor)
                actor.batches.calls.append(call := Call(actor, actor.batches, None, sent=now))
                free_at[actor.seat] = max(now, free_at[actor.seat]) + paces[actor.seat]
                heapq.heappush(ends, (free_at[actor.seat], next(ties), step, call))
        now = min(now + 0.2, ends[0][0])
        while ends and ends[0][0] <= now:
            _, _, step, call = heapq.heappop(ends)
            call.queue.finish(CallResult(call, now, None, None))
            done.add(step)
        while head in done:
            head += 1
    return steps / now


@pytest.mark.parametrize(
    "paces",
    [
        [1] * 8,
        [1, 2],
        [1, 10],
        [1, 1, 1, 3],
        [1, 1, 1, 10],
        [1, 4, 4, 4],
        [1] * 7 + [50],
        [1, 1, 1e9],
    ],
)
def test_slow_actors_do_not_set_the_pace(paces):
    assert simulated_rate(paces) > 0.85 * sum(1 / pace for pace in paces)
