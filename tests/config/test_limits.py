import pytest
import yaml
from omegaconf import OmegaConf

import pipelines
from pipelines import ConfigError
from pipelines.config.plain import read_config
from tests.helpers import write


def growing(form):
    """Nine levels, of which each holds the one before nine times."""
    lines = [f"a{n}: &a{n} {form(n - 1)}" for n in range(1, 10)]
    return "\n".join(["a0: &a0 {x: 1}", *lines])


TEXTS = {
    "aliases": (growing(lambda n: f"[{', '.join([f'*a{n}'] * 9)}]"), "once its aliases"),
    "merges": (growing(lambda n: f"{{<<: [{', '.join([f'*a{n}'] * 9)}]}}"), "once its aliases"),
    "itself": ("source: &a {type: mix, sources: {x: *a}}", "contains itself"),
    "deep": ("seed: " + "[" * 500 + "]" * 500, "line 1, is nested more than 40"),
    "deep by aliases": (
        "a0: &a0 1\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(500)),
        "nested more than 40",
    ),
}
INTERPOLATIONS = {
    "text": (growing(lambda n: repr(f"${{a{n}}}" * 9)), "once its interpolations"),
    "lists": (growing(lambda n: [f"${{..a{n}}}"] * 9), "once its interpolations"),
    "select": (growing(lambda n: [f"${{oc.select:a{n},0}}"] * 9), "once its interpolations"),
    "loop": ("seed: ${cache_dir}\ncache_dir: ${seed}", "[Rr]ecursive|without end"),
    "loop of sections": ("source: {a: '${loader}'}\nloader: {b: '${source}'}", "without end"),
}


@pytest.mark.parametrize("case", [*TEXTS, *INTERPOLATIONS])
def test_a_file_without_end_is_refused_however_it_comes_in(act, case):
    text, message = (TEXTS | INTERPOLATIONS)[case]
    write("c/bad.yaml", text)
    write("c/dataset/bad.yaml", text)
    write("c/including.yaml", "defaults: [bad, _self_]")
    write(
        "c/application.yaml",
        "defaults: [bad, _self_]\ndata: {seed: '${seed}', source: '${source}'}",
    )
    for arguments in (["c/bad.yaml"], ["-cd", "c", "dataset=bad"], ["c/including.yaml"]):
        with pytest.raises(ConfigError, match=message):
            pipelines.load(*arguments)
    if not case.startswith("loop"):
        with pytest.raises(ConfigError, match=message):
            pipelines.load("c/application.yaml", "--node", "data")
    act("c/bad.yaml", code=2)
    act("c/bad.yaml", "--cfg", "job", "--resolve", code=2)


@pytest.mark.parametrize("case", INTERPOLATIONS)
def test_interpolations_without_end_are_refused_in_a_dict(case):
    text, message = INTERPOLATIONS[case]
    for config in (yaml.safe_load(text), OmegaConf.create(text)):
        with pytest.raises(ConfigError, match=message):
            pipelines.build(config)


@pytest.mark.parametrize(
    ("case", "message"),
    [("aliases", "repeated parts"), ("itself", "contains itself"), ("deep by aliases", "nested")],
)
def test_a_dict_without_end_is_refused(case, message):
    with pytest.raises(ConfigError, match=message):
        pipelines.build(yaml.safe_load(TEXTS[case][0]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["seed=" + "[" * 2000 + "]" * 2000], "nested more than 40"),
        (["seed=" + "${" * 500 + "a" + "}" * 500], "nested more than 40"),
        (["a." * 2000 + "b=1"], "nested more than 40"),
        (["a0=x", *(f"a{n + 1}=" + f"${{a{n}}}" * 9 for n in range(9))], "its interpolations"),
        (["-m", "seed=range(1000000000)"], "has 1,000,000,000 jobs"),
        (["-m", "seed=range(0,1000)", "source.size=range(0,2000,2)"], "has 1,000,000 jobs"),
    ],
)
def test_overrides_without_end_are_refused(act, arguments, message):
    act("source=synthetic", *arguments, code=2)
    assert message in act.err


@pytest.mark.parametrize("node", [[], ["--node", "data"]])
def test_a_defaults_list_without_end_is_refused(node):
    write("c/my.yaml", "defaults: [other, _self_]")
    write("c/other.yaml", "defaults: [other, _self_]")
    with pytest.raises(ConfigError, match="without end"):
        pipelines.load("c/my.yaml", *node)


@pytest.mark.parametrize("node", [[], ["--node", "data"]])
def test_defaults_lists_that_double_at_each_level_are_refused(node):
    for level in range(25):
        write(f"c/f{level}.yaml", f"defaults: [f{level + 1}@a, f{level + 1}@b, _self_]")
    write("c/f25.yaml", "x: 1")
    with pytest.raises(ConfigError, match="include more than 2,000 files"):
        pipelines.load("c/f0.yaml", *node)


def test_aliases_in_ordinary_measure_are_read():
    parts = "".join(f"    s{n}: {{<<: *usual, size: {n}}}\n" for n in range(20))
    text = "source:\n  sources:\n    first: &usual {type: synthetic, delay: '${seed}'}\n" + parts
    sources = read_config(write("my.yaml", text))["source"]["sources"]
    assert sources["s19"] == {"type": "synthetic", "delay": 0, "size": 19}
