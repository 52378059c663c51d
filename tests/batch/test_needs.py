import numpy as np

from pipelines.batch.needs import UpcomingNeeds
from pipelines.core.steps import Need


def test_needs_are_taken_whole_and_last_as_long_as_the_longest():
    spans = [(0, 9), (1, 2), (3, 4)]
    needs = (Need(*span, np.arange(2 * at, 2 * at + 2)) for at, span in enumerate(spans))
    upcoming = UpcomingNeeds(needs)
    first, last, indices = upcoming.take(3)
    assert (first, last, indices.tolist()) == (0, 9, [0, 1, 2, 3])
    assert upcoming
    assert upcoming.first_step == 3
    assert upcoming.take(100).indices.tolist() == [4, 5]
    assert not upcoming
