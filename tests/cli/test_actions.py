import unicodedata

import numpy as np
import pytest

from tests.helpers import write
from tests.support.every_format import write_every_format


def columns_of(line):
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in line)


def a_stream():
    yield from ((np.full((9, 9, 3), n, np.uint8), n) for n in range(50))


def write_sources():

    write_every_format()
    write("stream.yaml", f"source: {{_target_: {__name__}.a_stream}}")
    write(
        "dataset.yaml",
        "source: {_target_: torchvision.datasets.FakeData, size: 40, image_size: [3, 8, 8]}",
    )
    write(
        "mix.yaml",
        "source: {type: mix, sources: {a: {type: tsv, path: a.tsv}, b: {type: csv, path: a.csv}}}",
    )


@pytest.mark.parametrize(
    "source",
    [
        *(
            [f"source={name}", "source.path=."]
            for name in ("npy", "tsv", "jsonl", "text", "parquet", "hdf5", "tar")
        ),
        *([f"{name}.yaml"] for name in ("stream", "dataset", "mix")),
        *([f"dataset={name}"] for name in ("wiki_passages", "translation")),
    ],
    ids=lambda source: source[0],
)
def test_every_action_works_on_every_source_within_80_columns(act, source):
    write_sources()
    for action in (
        ["action=run"],
        ["action=inspect"],
        ["action=check"],
        ["action=preview", "action.out=b.html"],
        ["action=profile", "action.max_batches=2", "action.out=.hidden/p.html"],
        ["action=tune", "action.seconds=0.05"],
    ):
        assert 0 < max(map(columns_of, act(*source, *action).splitlines())) <= 80
        assert "\r" not in act.err
