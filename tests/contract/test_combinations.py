"""Random combinations of features against a simple oracle. `make fuzz` runs this for long."""

import json
import random
import re
import shutil
from collections import Counter
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
import pytest

import pipelines
from pipelines import ConfigError
from tests.helpers import column
from tests.support.combinations import CLASSES, draw_case, label_of, tokens_of
from tests.support.seeds import seeds


class Layout(NamedTuple):
    ranks: int
    batch_size: int


def draw_layout(rng):
    return Layout(rng.choice([1, 1, 2, 3, 4]), rng.choice([1, 2, 3, 5]))


def plainly(case, epoch=0, **changes):
    """The ids that one rank gets with no transforms, no workers and batches by count."""
    options = dict.fromkeys(["max_tokens", "pack", "group_by"]) | {"workers": 0}
    options |= changes.pop("loader", {})
    config = case.config | {"transforms": None, "sharding": None, "collate": None} | changes
    with pipelines.build(config | {"loader": case.config["loader"] | options}) as loader:
        loader.set_epoch(epoch)
        return column(loader, "id")


def members_of(case, section, ids):
    """One source's share of the subset."""
    alone = {"source": section, "loader": {"balance": None}}
    if "transforms" in section:
        alone["source"] = {"type": "mix", "sources": {"alone": section}}
    subset = case.config["subset"]
    train = plainly(case, subset=subset | {"limit": None}, **alone)
    val, ids = [], [number for number in ids if number not in case.filtered]
    if subset.get("order") == "sequential":
        assert sorted(train) == ids[: len(train)]
    if subset.get("order") == "sequential" and "window" in section:  # some are in neither split
        ids = sorted(train)
    if "splits" in subset and len(train) < len(ids):
        val = plainly(case, subset=subset | {"limit": None}, split="val", **alone)
    assert sorted(train + val) == ids
    if subset.get("group") == "label":
        assert not set(map(label_of, train)) & set(map(label_of, val))
    members = plainly(case, **alone) if "limit" in subset else train
    assert (
        len(members) == len(set(members) & set(train)) == min(len(train), subset.get("limit", 99))
    )
    return members


def groups_of(case):
    source = case.config["source"]
    sections = list(source.get("sources", {"alone": source}).values())
    return [members_of(case, *each) for each in zip(sections, case.sources, strict=True)]


def shares_after(case, draws, sizes):
    """How many of the first draws each group is due."""
    source = case.config["source"]
    first = list(source.get("weights", {}).values()) or sizes
    (stage,) = source.get("stages", [{"at": draws, "weights": dict(enumerate(sizes))}])
    early, later = min(draws, stage["at"]), list(stage["weights"].values())
    pairs = zip(first, later, strict=True)
    return [early * a / sum(first) + (draws - early) * b / sum(later) for a, b in pairs]


def expected_draws(case, epoch):
    """How often each id is due in an epoch."""
    groups = groups_of(case)
    sizes = list(map(len, groups))
    if "balance" in case.config["loader"]:
        labels = set(map(label_of, groups[0]))
        groups = [[n for n in groups[0] if label_of(n) == label] for label in labels]
        sizes = [1] * len(groups)
    elif len(groups) == 1:
        return Counter(groups[0])
    epochs = [Counter(plainly(case, each)) for each in range(epoch + 1)]
    so_far = sum(epochs, Counter())
    assert set(so_far) <= set().union(*groups)
    for group, share in zip(groups, shares_after(case, so_far.total(), sizes), strict=True):
        counts = [so_far[number] for number in group]
        assert max(counts) - min(counts) <= 1
        assert abs(sum(counts) - share) <= 2 + ("stages" in case.config["source"])
    return epochs[epoch]


def expected_rows(case, epoch, rng, monkeypatch):
    """The tokens of a mix by tokens: those that one rank gets, if no source repeats too soon."""
    plain = replace(case, config=case.config | {"sharding": {"tail": "even"}, "collate": None})
    epochs = [
        tokens_in(case, run(plain, Layout(1, 4), each, None, rng, monkeypatch))
        for each in range(epoch + 1)
    ]
    so_far = sum(epochs, Counter())
    tokens = [[t for n in set(group) - case.bad for t in tokens_of(n)] for group in groups_of(case)]
    assert set(so_far) <= set().union(*tokens)
    for counts in ([so_far[token] for token in own] for own in filter(None, tokens)):
        assert max(counts) - min(counts) <= 1
    return epochs[epoch]


def expected_tokens(case, epoch, rng, monkeypatch):
    if case.config["source"].get("by") == "tokens":
        return expected_rows(case, epoch, rng, monkeypatch)
    draws = expected_draws(case, epoch)
    return Counter({t: draws[n] for n in draws.keys() - case.bad for t in tokens_of(n)})


def run(case, layout, epoch, state, rng, monkeypatch, workers=None):
    """For each rank, its batches with the state after each."""
    workers = workers or rng.choice(
        [{"workers": 0}] * 6 + [{"mode": "thread"}, {"mode": "process"}]
    )
    options = case.config["loader"] | {"batch_size": layout.batch_size, "workers": 2} | workers
    ranks = []
    with (
        monkeypatch.context() as patch,
        pipelines.build(case.config | {"loader": options}) as loader,
    ):
        for rank in range(layout.ranks):
            patch.setenv("RANK", str(rank))
            patch.setenv("WORLD_SIZE", str(layout.ranks))
            loader.set_epoch(epoch)
            if state:
                loader.load_state_dict(json.loads(json.dumps(state)))
                loader.set_epoch(epoch)
            length = None if case.is_stream or state else len(loader)
            batches = (
                {name: np.asarray(value).tolist() for name, value in each.items()}
                for each in loader
            )
            ranks.append([(batch, loader.state_dict()) for batch in batches])
            assert length in (None, len(ranks[-1])) or (case.bad and layout.ranks == 1)
    if case.config["sharding"]["tail"] != "uneven":
        assert all(
            [state for _, state in each] == [state for _, state in ranks[0]] for each in ranks
        )
    return ranks


def tokens_in(case, ranks):
    found, options = Counter(), case.config["loader"]
    for batch, _ in (step for steps in ranks for step in steps):
        rows, masks = batch["tokens"], batch.get("tokens_mask") or batch["segment_ids"]
        longest = max(batch["id"]) if "length_of" in options else len(rows[0])
        assert len(rows) * longest <= options.get("max_tokens", 999)
        assert len(rows) <= options.get("max_rows", 999)
        if field := options.get("group_by"):
            assert len({label_of(n) if field == "label" else n // 100 for n in batch["id"]}) == 1
        if "kind" in batch:  # after mixup, each real sample weighs 1 among the real rows
            real = np.array(batch.get("_valid", [True] * len(rows)))
            kinds = np.bincount(label_of(np.array(batch["id"])[real]), minlength=CLASSES)
            np.testing.assert_allclose(np.array(batch["kind"])[real].sum(0), kinds, atol=1e-5)
        for row, mask, is_valid in zip(rows, masks, batch.get("_valid", rows), strict=True):
            found.update(token for token, real in zip(row, mask, strict=True) if real and is_valid)
    return found


def check_labels(case, layout, epoch, rng, monkeypatch):
    """causal_lm has a label for each real token that follows one of its own segment."""
    plain = replace(case, config=case.config | {"collate": None})
    runs = (run(each, layout, epoch, None, rng, monkeypatch) for each in (plain, case))
    for (rows, _), (batch, _) in zip(*map(chain.from_iterable, runs), strict=True):
        segments = np.array(rows.get("tokens_mask") or rows["segment_ids"], int)
        has_label = (segments[:, 1:] == segments[:, :-1]) & (segments[:, 1:] > 0)
        has_label &= np.array(rows.get("_valid", [True]))[:, None]
        labels = np.array(batch["labels"])
        assert labels[labels >= 0].tolist() == np.array(rows["tokens"])[:, 1:][has_label].tolist()


def check_skipping(case, layout, unbroken, rng, monkeypatch):
    step = rng.randrange(len(unbroken[-1]))
    config = case.config | {"loader": case.config["loader"] | {"skip_steps": [step]}}
    ranks = run(replace(case, config=config), layout, 0, None, rng, monkeypatch)
    assert ranks == [each[:step] + each[step + 1 :] for each in unbroken]


def check_merging(case, layout, epoch, rng, monkeypatch):
    """Without transforms, short rows are read several batches at a time. A timeout stops that."""
    options = case.config["loader"] | {"max_tokens": None, "max_rows": None, "pack": None}
    bare = case.config | {"transforms": None, "collate": None}
    merged, single = (
        run(replace(case, config=bare | {"loader": each}), layout, epoch, None, rng, monkeypatch)
        for each in (options, options | {"timeout": 60})
    )
    assert merged == single


def check(case, rng, monkeypatch):
    epoch, layout = rng.randrange(3), draw_layout(rng)
    expected = expected_tokens(case, epoch, rng, monkeypatch)
    if case.config["source"].get("type") in ("npy", "hdf5") and not case.config["decode"]:
        check_merging(case, layout, epoch, rng, monkeypatch)
    if "collate" in case.config:
        check_labels(case, layout, epoch, rng, monkeypatch)
        case = replace(case, config=case.config | {"collate": None})
    going_on, delivered = run(case, layout, epoch, None, rng, monkeypatch), Counter()
    if not (case.is_stream or case.bad or epoch) and len(going_on[-1]) > 1:
        check_skipping(case, layout, going_on, rng, monkeypatch)
    for _ in range(2):
        steps = min(map(len, going_on))
        if not steps:
            break
        # The last steps are where resuming is hard.
        cut = rng.choice([rng.randint(1, steps), max(1, steps - 1), max(1, steps - 2)])
        state = going_on[0][cut - 1][1]
        delivered += tokens_in(case, [each[:cut] for each in going_on])
        unbroken = [each[cut:] for each in going_on]
        assert run(case, layout, epoch, state, rng, monkeypatch) == unbroken
        if "type" not in case.config["sharding"]:
            layout = draw_layout(rng)
        going_on = run(case, layout, epoch, state, rng, monkeypatch)
    delivered += tokens_in(case, going_on)
    if case.config["sharding"]["tail"] != "drop":
        assert delivered == expected
    else:
        assert delivered <= expected
        # No step has more than 4 ranks of 5 rows of 40 tokens. Whole files may leave more over.
        assert (expected - delivered).total() < 800 or "type" in case.config["sharding"]


def in_bucket(value, folder, url):
    if isinstance(value, dict):
        return {key: in_bucket(each, folder, url) for key, each in value.items()}
    if isinstance(value, list):
        return [in_bucket(each, folder, url) for each in value]
    return value.replace(str(folder), url) if isinstance(value, str) else value


def test_actors_give_every_rank_the_same_batches_and_states(cluster, s3, tmp_path, monkeypatch):
    checked = 0
    for seed in seeds(4):
        rng, folder = random.Random(seed), tmp_path / str(seed)
        case, layout = draw_case(rng, folder), draw_layout(rng)
        if rng.random() < 0.7:
            url = s3.bucket.upload(folder, f"{s3.prefix}/{seed}")
            storage = {"storage": {"options": {"endpoint": s3.url}}}
            case = replace(case, config=in_bucket(case.config, folder, url) | storage)
        # The actors go first, or the passes before training would find their answers cached.
        try:
            found = run(case, layout, 1, None, rng, monkeypatch, {"mode": "ray"})
        except ConfigError as error:
            with pytest.raises(ConfigError, match=re.escape(str(error))):
                run(case, layout, 1, None, rng, monkeypatch, {"workers": 0})
            continue
        case = replace(case, config=case.config | {"cache_dir": str(folder / "cache")})
        assert found == run(case, layout, 1, None, rng, monkeypatch, {"workers": 0}), seed
        checked += 1
    assert checked


def test_every_sample_comes_once_and_every_resume_is_exact(tmp_path, monkeypatch):
    checked = 0
    for seed in seeds(30):
        rng, folder = random.Random(seed), tmp_path / str(seed)
        case = draw_case(rng, folder)
        try:
            check(case, rng, monkeypatch)
            checked += 1
        except ConfigError as error:
            is_too_few = case.config["sharding"]["tail"] == "drop" and "has no steps" in str(error)
            is_emptied = "group" in case.config["subset"] and "keeps none" in str(error)
            if not (is_too_few or is_emptied):
                raise
        shutil.rmtree(folder, ignore_errors=True)
    assert checked
