import pytest

import pipelines
from pipelines import ConfigError

HUGE = {"type": "synthetic", "size": 10**13}
SPLITS = {"splits": {"train": 0.9, "val": 0.1}}


@pytest.mark.parametrize(
    "config",
    [
        {"loader": {"max_tokens": 64}},
        {"loader": {"pack": 64}},
        {"loader": {"balance": "value"}},
        {"subset": SPLITS | {"stratify": "value"}},
        {
            "source": {"type": "mix", "sources": {"a": {"type": "synthetic"}}, "size": 10**13},
            "loader": {"pack": 64},
        },
    ],
)
def test_a_plan_that_cannot_fit_is_refused_with_what_would(config):
    with pytest.raises(ConfigError, match=r"10,000,000,000,000 take .*\nAbout [\d,]+ would fit"):
        pipelines.build({"source": HUGE} | config)


@pytest.mark.parametrize("subset", [{}, SPLITS])
def test_balance_reads_no_further_than_a_limit(subset):
    source = HUGE | {"size": 10**9}
    config = {"subset": subset | {"limit": 20}, "loader": {"balance": "value", "progress": False}}
    (batch,) = pipelines.build({"source": source} | config)
    assert len(set(batch["value"].tolist())) == 20


def test_a_huge_mix_is_split_without_a_list_of_its_samples():
    mix = {"type": "mix", "sources": {"a": HUGE, "b": HUGE}}
    loader = pipelines.build({"source": mix, "subset": SPLITS, "loader": {"with_index": True}})
    assert set(next(iter(loader))["_source"].tolist()) == {0, 1}
