import numpy as np

import pipelines
from tests.helpers import column, write


def test_a_series_is_split_in_time():
    series = np.arange(1000 * 7, dtype=np.float32).reshape(1000, 7)
    given = "dataset=time_series", f"source.path={write('series.npy', series)}", "loader.workers=0"
    for split, first, stop in [("train", 0, 700), ("val", 700, 800), ("test", 800, 1000)]:
        loader = pipelines.load(*given, f"split={split}", "loader.with_index=true")
        batches = list(loader)
        starts = column(batches, "_index")
        assert sorted(starts) == list(range(first, stop - 95))
        assert (starts == sorted(starts)) == (split != "train")
        assert np.array_equal(batches[0]["data"][1], series[starts[1] :][:96])
