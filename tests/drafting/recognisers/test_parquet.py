import math
import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipelines import ConfigError, DataError
from pipelines.drafting.recognisers import parquet
from tests.helpers import noise, write
from tests.support.drafts import Drafted
from tests.support.media import speech, wav


def save(path, **columns):
    os.makedirs(os.path.dirname(path), exist_ok=True)
    pq.write_table(pa.table(columns), path)


def test_partitions_are_one_data_set_and_a_logo_does_not_hide_it():
    for country in ("de", "fr"):
        save(f"d/country={country}/part-0.parquet", n=[1])
    write("d/logo.png", noise(4, 4))
    drafted = Drafted()
    assert drafted.column("country") == ["de", "fr"]
    assert "Not read: logo.png" in drafted.unsure


def test_nulls_and_lists():
    save("d/a.parquet", score=[None, 1.0], ids=[[1], [2, 3]])
    first, second = Drafted().rows()
    assert math.isnan(first["score"])
    assert (first["ids"], second["ids"]) == ([1, 0], [2, 3])


def test_nothing_is_made_up_for_a_null_whole_number():
    save("d/a.parquet", label=[None, 1])
    assert "fill: {label: -1}" in Drafted().unsure


def test_audio_in_a_column():
    save("d/a.parquet", clip=[{"bytes": wav(speech(n)), "path": "a.wav"} for n in (80, 160)])
    assert Drafted().batches()[0]["clip"].shape == (2, 160)


def test_a_pointer_of_git_lfs():
    write("d/a.parquet", "version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(DataError, match="git lfs pull"):
        Drafted()


def test_a_missing_extra(monkeypatch):
    save("d/a.parquet", n=[1])
    monkeypatch.setattr(parquet, "find_spec", lambda name: None)
    with pytest.raises(ConfigError, match=r"a\.parquet is Parquet(.|\n)*pipelines\[parquet\]"):
        Drafted()
