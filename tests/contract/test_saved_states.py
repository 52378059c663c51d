"""States that releases have written, and the samples that they lead to.

Later releases must honour them: add to the fixture files, and never change an entry.
"""

import json
from operator import length_hint

import pytest

import pipelines
from tests.helpers import ROOT, write

CASES = [
    pytest.param(case, id=f"{path.stem}: {case['name']}")
    for path in sorted((ROOT / "tests/fixtures/states").glob("*.json"))
    for case in json.loads(path.read_text())
]


def write_data():
    """Byte for byte the same under any version of NumPy and Pillow."""
    for number, rows in enumerate([5, 0, 17, 9, 30]):
        header = f"{{'descr': '|u1', 'fortran_order': False, 'shape': ({rows}, 2), }}\n".encode()
        write(
            f"arrays/{number}.npy",
            b"\x93NUMPY\1\0" + bytes([len(header), 0]) + header + bytes(range(2 * rows)),
        )
    write("large.tsv", "id\ttext\n" + "".join(f"{n}\t{'한' * (n % 500)}\n" for n in range(3000)))
    write("lines.txt", "".join("x" * (n * n % 131) + "\n" for n in range(1500)))
    write("lines.jsonl", "".join(f'{{"n": {n}}}\n' for n in range(40)))
    for number in range(70):
        write(
            f"pictures/{number % 3}/{number}.pgm",
            b"P5 4 1 255\n" + bytes(range(number, number + 4)),
        )


def counting():
    yield from ({"value": value} for value in range(200))


def going_on(config, state):
    """The first two and the last batch of the resumed pass, or three of a very long one."""
    loader = pipelines.build(config)
    loader.load_state_dict(state)
    batches = iter(loader)
    batches = list(batches) if length_hint(loader) < 10**4 else [next(batches) for _ in range(3)]
    return [
        {
            name: batch[name].flatten().tolist()
            for name in ("_index", "_source", "_valid", "image")
            if name in batch
        }
        for batch in batches[:2] + batches[-1:]
    ]


@pytest.mark.parametrize("case", CASES)
def test_a_saved_state_leads_to_the_same_samples(case, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tests/contract")  # two entries name a function of this file
    write_data()
    assert going_on(case["config"], case["state"]) == case["batches"]


@pytest.mark.parametrize(
    "case", [each for each in CASES if each.values[0]["config"]["source"].get("type") == "mix"]
)
def test_a_saved_mix_goes_on_when_a_source_is_added_for_a_later_stage(case):
    write_data()
    mix, state = case["config"]["source"], case["state"]
    first = next(iter(mix["sources"].values()))
    stage = {"at": (state["epoch"] + 1) * state["samples"], "weights": {"added": 1}}
    changed = mix | {"sources": mix["sources"] | {"added": first}, "stages": [stage]}
    changed["weights"] = mix.get("weights") or list(mix["sources"])
    config = case["config"] | {"source": changed}
    assert going_on(config, state) == case["batches"]
    config["loader"] = config["loader"] | {"with_index": True}
    loader = pipelines.build(config)
    loader.set_epoch(state["epoch"] + 1)
    assert set(next(iter(loader))["_source"].flatten().tolist()) <= {len(mix["sources"]), -1}
