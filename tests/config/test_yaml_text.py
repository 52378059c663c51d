import pytest

import pipelines
from pipelines import ConfigError
from tests.helpers import write


def test_yaml_keeps_language_codes_and_padded_numbers_as_text():
    write("007", "en\tno\nyes\tja\n")
    text = "source: {type: tsv, path: 007, columns: [no]}\nloader: {shuffle: no, batch_size: 1_000}"
    assert list(pipelines.build(write("my.yaml", text))) == [{"no": ["ja"]}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("source:\n  path: *.npy", r"my\.yaml, line 2"),
        ("seed: 1\nseed: 2", 'line 2: "seed" appears twice'),
        ("- a", "holds no keys"),
        ("dataset: images", "defaults"),
        ("defaults: [nothing]", "nothing"),
    ],
)
def test_a_bad_file_is_named(text, message):
    with pytest.raises(ConfigError, match=message):
        pipelines.build(write("my.yaml", text))


@pytest.mark.parametrize("value", ["", "null"])
def test_a_transform_with_nothing_after_its_colon_is_told_once(value, capsys):
    text = f"source: {{type: synthetic}}\ntransforms:\n  to_tensr: {value}\n"
    pipelines.load(write("my.yaml", text))
    told = capsys.readouterr().err.count('my.yaml, line 3: "to_tensr" has nothing after its colon')
    assert told == (value == "")
