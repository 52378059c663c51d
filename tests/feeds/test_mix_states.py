import json
import os
from collections import Counter
from itertools import islice

import pytest
import yaml

from pipelines import ConfigError
from tests.helpers import loader_of, write

SIZES = {"web": 90, "code": 37, "math": 23, "unused": 5}
FIRST = {"web": 0.8, "code": 0.2}
LATER = {"web": 0.2, "code": 0.3, "math": 0.5}
FORMS = {
    "samples": ({}, {}),
    "in order": ({}, {"shuffle": False}),
    "tokens": ({"by": "tokens"}, {"pack": 8}),
    "small blocks": ({}, {"shuffle_block": 4}),
    "blocks": ({}, {"shuffle_block": "auto"}),
    "packed samples": ({"by": "samples"}, {"pack": 8}),
}
REARRANGED = ("blocks", "packed samples")


def mixed(names, form="samples", batch_size=4, sharding=None, seed=0, **options):
    sources = {}
    for name in names:
        lines = "\n".join("x" * (1 + n % 8) for n in range(SIZES[name]))
        if not os.path.exists(path := f"{name}.txt"):
            write(path, lines)
        sources[name] = {"type": "text", "path": path}
    of_mix, of_loader = FORMS[form]
    mix = {"type": "mix", "sources": sources, "weights": FIRST, "size": 48} | of_mix | options
    transforms = {"tokenize": {"tokenizer": "bytes"}} if "pack" in of_loader else None
    how = {"shuffle": True, "with_index": True, "batch_size": batch_size} | of_loader
    return loader_of(mix, transforms, sharding, seed, **how)


def drawn(batches):
    pairs = (
        zip(*(b[n].flatten().tolist() for n in ("_source", "_index")), strict=True) for b in batches
    )
    return [pair for each in pairs for pair in each if pair[0] >= 0]


def until(loader, epochs):
    return [batch for _ in range(loader.epoch, epochs) for batch in loader]


def stopped(loader, steps=3):
    """After an epoch and some steps."""
    batches = [*loader, *islice(loader, steps)]
    return batches, json.loads(json.dumps(loader.state_dict()))


@pytest.mark.parametrize("form", FORMS)
def test_the_printed_stage_goes_on_with_a_new_source_on_other_ranks(form):
    before, state = stopped(mixed(FIRST, form))
    with pytest.raises(ConfigError, match="other weights") as refusal:
        mixed(LATER, form, weights=LATER).load_state_dict(state)
    stages = yaml.safe_load(str(refusal.value).splitlines()[-1])
    assert stages == [{"at": 96 if form in REARRANGED else 60, "weights": LATER}]

    ranks = [mixed(LATER, form, 2, {"rank": n, "world_size": 3}, stages=stages) for n in range(3)]
    for rank in ranks:
        rank.load_state_dict(state)
    after = [batch for rank in ranks for batch in until(rank, 6)]
    counts = Counter(drawn(before + after))
    assert counts == Counter(drawn(until(mixed(LATER, form, stages=stages), 6)))
    for number, name in enumerate(LATER):
        own = [counts[number, index] for index in range(SIZES[name])]
        assert 0 < min(own) >= max(own) - 1
    last = Counter(source for source, _ in drawn(until(ranks[0], 16)))
    assert last[2] > last[1] > last[0]


@pytest.mark.parametrize("form", ["samples", "tokens"])
def test_only_the_stages_that_have_begun_bind_a_state(form):
    def staged(*stages, names=LATER):
        sections = [{"at": at, "weights": weights} for at, weights in stages]
        return mixed(names, form, stages=sections)

    _, state = stopped(staged((20, LATER), (60, {"unused": 1}), names=SIZES))
    assert state == stopped(staged((20, LATER)))[1] != stopped(mixed(FIRST, form))[1]
    staged((20, LATER), (61, FIRST)).load_state_dict(state)
    staged((20, {name: 10 * each for name, each in LATER.items()})).load_state_dict(state)
    for stages in [(21, LATER)], [(20, LATER), (59, FIRST)], [(20, FIRST), (60, LATER)]:
        with pytest.raises(ConfigError, match="first 60 draws"):
            staged(*stages).load_state_dict(state)


@pytest.mark.parametrize("form", ["samples", "tokens"])
@pytest.mark.parametrize(
    ("old", "new"), [(FIRST, FIRST), (FIRST, FIRST | {"math": 0}), (None, ["web", "code"])]
)
def test_a_source_is_added_where_sizes_decide(form, old, new):
    loader = mixed(FIRST, form, weights=old, size=None)
    before, state = stopped(loader)
    options = {
        "weights": new,
        "size": None,
        "stages": [{"at": state["samples"] + 12, "weights": LATER}],
    }
    resumed = mixed(LATER, form, **options)
    resumed.load_state_dict(state)
    assert drawn(before + until(resumed, 3)) == drawn(until(mixed(LATER, form, **options), 3))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"names": ["code", "web"]}, "has changed, gone or moved"),
        ({"size": 50}, r"Set source\.size=48"),
        ({"seed": 1}, "seed=0"),
        ({"form": "in order"}, "order is shuffled"),
        ({"form": "tokens"}, "by=tokens"),
    ],
)
def test_other_changes_are_refused_as_what_they_are(changes, message):
    _, state = stopped(mixed(FIRST))
    with pytest.raises(ConfigError, match=message):
        mixed(**{"names": FIRST} | changes).load_state_dict(state)


def test_new_weights_are_offered_as_a_stage_after_an_earlier_one():
    stages = [{"at": 20, "weights": LATER}]
    _, state = stopped(mixed(LATER, stages=stages))
    with pytest.raises(ConfigError, match=r"- {at: 60, weights: {web: 1\.0, code: 1\.0}}"):
        mixed(LATER, stages=stages, weights={"web": 1, "code": 1}).load_state_dict(state)


def test_a_stage_within_a_rearranged_epoch_is_doubted_and_binds_all_of_it(capsys):
    _, state = stopped(mixed(FIRST, "blocks"))
    loader = mixed(LATER, "blocks", stages=[{"at": 90, "weights": LATER}])
    assert "all of that epoch is a blend" in capsys.readouterr().err
    with pytest.raises(ConfigError, match="first 96 draws"):
        loader.load_state_dict(state)


def test_a_state_is_small_with_a_thousand_sources():
    sources = {f"s{n}": {"type": "synthetic", "size": 5 + n} for n in range(1000)}
    stages = [{"at": at, "weights": dict.fromkeys(sources, 1 + at)} for at in (1, 2)]
    loader = loader_of({"type": "mix", "sources": sources, "stages": stages}, shuffle=True)
    next(iter(loader))
    assert len(json.dumps(loader.state_dict())) < 300


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        ([{"at": 5, "weights": {"wep": 1}}], r'stages\.0\.weights: there is no source "wep"'),
        ([{"at": 5, "weights": FIRST}], r"source\.weights lacks math"),
        ([{"at": 5, "weights": {"math": 0}}], r"stages\.0\.weights are all 0"),
        ([{"at": 5, "weights": LATER}] * 2, r"stages\.1\.at is 5"),
        ([{"step": 5, "weights": LATER}], r"stages\.0\.step is not an option"),
        ([{"at": -5, "weights": LATER}], r"stages\.0\.at is -5"),
    ],
)
def test_stages_that_make_no_sense_are_refused(stages, message):
    with pytest.raises(ConfigError, match=message):
        mixed(LATER, stages=stages)
