import numpy as np
import pytest

import pipelines
from pipelines import ConfigError, DataError
from tests.helpers import Arrays, column, loader_of, write
from tests.support.corpus import lines, sequences


def test_unreadable_samples_are_left_out_of_the_plan(cache, capsys):
    for _ in range(2):
        loader = loader_of(
            *lines(b"ab\n\xff\nabc\n"), max_tokens=8, on_error="skip", with_index=True
        )
        assert sorted(column(list(loader), "_index")) == [0, 2]
        assert "line 2: this is not UTF-8" in capsys.readouterr().err


def test_lengths_are_found_once_and_again_when_anything_changes(cache, capsys):
    source, transforms = lines("abcd\n" * 8)

    def steps_and_pass():
        steps = len(loader_of(source, transforms, max_tokens=8, progress="auto"))
        return steps, "Finding lengths" in capsys.readouterr().err

    assert [steps_and_pass(), steps_and_pass()] == [(4, True), (4, False)]
    transforms["tokenize"]["max_length"] = 2
    assert steps_and_pass() == (2, True)
    write("a.txt", "a\n" * 8)
    assert steps_and_pass() == (1, True)


def test_npy_files_know_their_lengths_and_stored_padding_can_be_trimmed(capsys):
    write("rows/1.npy", np.ones((8, 2), int))
    write("rows/2.npy", np.tile([1, 1, 0, 0], (8, 1)))
    source, options = {"type": "npy", "path": "rows"}, {"max_tokens": 16, "progress": "auto"}
    shapes = sorted(batch["data"].shape for batch in loader_of(source, {"pad": {}}, **options))
    assert shapes == [(4, 4), (4, 4), (8, 2)]
    assert "Finding lengths" not in capsys.readouterr().err
    assert len(loader_of(source, {"trim": {}, "pad": {}}, **options)) == 2


@pytest.mark.parametrize("options", [{"max_tokens": 40}, {"pack": 40}])
def test_lengths_that_depend_on_chance_are_an_error(options):
    def stretch(sample, rng):
        return {"ids": np.ones(rng.integers(1, 20))}

    config = {"loader": {"workers": 0, **options}}
    with pytest.raises(
        ConfigError, match=r'"ids" has \d+ elements in one epoch and \d+ in another'
    ):
        pipelines.build(config, source=sequences([1] * 99), transforms=[stretch])


@pytest.mark.parametrize("options", [{"max_tokens": 4}, {"pack": 4}])
def test_a_length_that_changes_after_it_was_measured_is_an_error(options):
    source = sequences([2] * 9)
    loader = loader_of(source, **options)
    source.columns["ids"][5] = [1] * 5
    with pytest.raises(DataError, match="must not depend on chance"):
        list(loader)


class KnowsLengths(Arrays):
    def lengths(self, field):
        return [len(row) for row in self.columns[field]]


class Doubling:
    def __call__(self, sample):
        return {"ids": np.repeat(sample["ids"], 2)}


class SaysSo(Doubling):
    def __init__(self, say=lambda lengths: 2 * lengths):
        self.say = say

    def lengths_after(self, field, lengths):
        return self.say(lengths)


def packed(transform):
    source = KnowsLengths(ids=[np.arange(1, 2 + number % 9) for number in range(60)])
    config = {"loader": {"pack": 32, "length_of": "ids", "workers": 0, "progress": False}}
    return pipelines.build(config, source=source, transforms=[transform]), source


@pytest.mark.parametrize(
    ("transform", "is_read"), [(SaysSo(), False), (SaysSo(lambda _: None), True)]
)
def test_a_transform_that_says_how_it_changes_lengths_spares_the_pass(transform, is_read):
    (told, source), (measured, _) = packed(transform), packed(Doubling())
    assert bool(source.asked) == is_read
    assert told.state_dict() == measured.state_dict()
    assert column(list(told), "ids") == column(list(measured), "ids")


@pytest.mark.parametrize(
    "say", [lambda n: n[1:], lambda n: n / 2, lambda n: n - 5, lambda n: 4, lambda n: min(n, 5)]
)
def test_what_are_no_lengths_are_refused(say):
    with pytest.raises(ConfigError, match=r'lengths_after of the transform "transforms\[0\]"'):
        packed(SaysSo(say))


def test_lengths_that_turn_out_wrong_are_an_error():
    loader, _ = packed(SaysSo(lambda lengths: lengths))
    with pytest.raises(DataError, match=r'"ids" is \d+ long, not \d+'):
        list(loader)


def test_a_limit_applies_before_the_lengths_of_a_huge_source_are_asked_for():
    class Huge:
        def __len__(self):
            return 10**13

        def read(self, indices):
            return {"ids": np.ones((len(indices), 4), int)}

        def lengths(self, field):
            return np.full(len(self), 4)

    config = {"subset": {"limit": 10}, "loader": {"max_tokens": 20, "workers": 0}}
    assert [len(batch["ids"]) for batch in pipelines.build(config, source=Huge())] == [5, 5]


def test_the_fields_are_found_behind_many_bad_samples():
    loader = loader_of(*lines(b"\xff\n" * 12 + b"ab\n"), max_tokens=8, on_error="skip")
    assert loader.num_samples == 1
