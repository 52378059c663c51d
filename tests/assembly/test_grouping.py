import pytest

from pipelines import ConfigError, DataError
from tests.helpers import Arrays, cli, column, loader_of, numbers
from tests.support.decoding import manifest

LANGUAGES = ["en", "hi", None, "en", "ko", "hi", None, "en"]


def texts(path="a.jsonl", languages=LANGUAGES):
    return manifest(path, [{"id": n, "language": each} for n, each in enumerate(languages)])


def with_parity(sample):
    if sample["id"] == 5:
        raise ValueError("unreadable")
    return sample | {"parity": sample["id"] % 2}


def with_coin(sample, rng):
    return sample | {"coin": float(rng.integers(2))}


def ids(loader):
    return [batch["id"].tolist() for batch in loader]


def test_text_and_nulls_are_groups_within_the_subset(cache):
    assert ids(loader_of(texts(), group_by="language")) == [[0, 3, 7], [1, 5], [2, 6], [4]]
    renamed = {"select": {"fields": {"id": "id", "language": "tongue"}}}
    assert ids(loader_of(texts(), renamed, group_by="tongue"))[0] == [0, 3, 7]


def test_a_mix_keeps_its_weights_with_a_source_in_each_batch():
    sources = {"a": texts(), "b": texts("b.jsonl", ["de"] * 30)}
    mix = {"type": "mix", "sources": sources, "weights": {"a": 3, "b": 1}, "size": 80}
    loader = loader_of(mix, group_by="_source", batch_size=5, shuffle=True, with_index=True)
    for _ in range(2):
        batches = sorted(batch["_source"].tolist() for batch in loader)
        assert batches == [[0] * 5] * 12 + [[1] * 5] * 4


def test_a_transform_may_make_the_field_and_bad_samples_are_left_out():
    chain = {"parity": {"_target_": f"{__name__}.with_parity"}}
    loader = loader_of(texts(), chain, group_by="parity", on_error="skip")
    assert (ids(loader), loader.stats()["skipped"]) == ([[0, 2, 4, 6], [1, 3, 7]], 1)
    with pytest.raises(DataError, match="line 6"):
        loader_of(texts(), chain, group_by="parity")


def test_a_field_that_depends_on_chance_is_refused():
    chain = {"coin": {"_target_": f"{__name__}.with_coin"}}
    with pytest.raises(ConfigError, match=r"in one epoch and [01].0 in another"):
        loader_of(Arrays(id=range(40)), chain, group_by="coin")
    with pytest.raises(ConfigError, match="a transform changes it"):
        list(loader_of(Arrays(coin=[0.0] * 40), chain, group_by="coin"))


def test_groups_that_no_epoch_would_hold_are_told_of(capsys):
    loader = loader_of(texts(), group_by="language", batch_size=2, drop_last=True)
    assert (len(column(loader, "id")), loader.num_samples) == (6, 6)
    assert "1 group of less than a batch" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group_by": "valeu"}, 'no field "valeu". Did you mean "value"'),
        ({"group_by": "_source"}, "is no mix"),
        ({"group_by": "value", "pack": 8}, "each decide which samples share a batch"),
        ({"group_by": "value", "shuffle": True, "shuffle_block": 4}, "each decide"),
        ({"group_by": "value", "sharding": {"type": "contiguous"}}, "Use sharding=interleaved"),
        ({"group_by": "value", "drop_last": True}, "has no steps"),
    ],
)
def test_what_cannot_work_is_refused(options, message):
    with pytest.raises(ConfigError, match=message):
        list(numbers(40, **options))


def test_a_small_source_of_a_mix_is_told_of_too(capsys):
    mix = {"type": "mix", "sources": {"a": texts(), "b": texts("b.jsonl", ["de"] * 2)}}
    loader_of(mix, group_by="_source", batch_size=4, drop_last=True)
    assert "2 samples never come" in capsys.readouterr().err


def test_check_finds_a_field_that_is_missing():
    result = cli("source=synthetic", "loader.group_by=bucket", "action=check")
    assert (result.returncode, 'no field "bucket"' in result.stderr) == (2, True)


def test_a_stream_is_refused():
    with pytest.raises(ConfigError, match="group_by plans ahead"):
        loader_of(lambda: iter([{"a": 1}]), group_by="a")
