import json

import pytest

from pipelines.cli.commands import COMMANDS
from pipelines.cli.commands.help import print_help
from pipelines.components.discovery import import_plugins
from pipelines.components.shipped import is_shipped
from pipelines.reference.entries import all_entries
from tests.helpers import write

PLUGIN = '''
from dataclasses import dataclass
from pipelines import Context, register

@register.decoder("pcm")
def pcm(content, sample, context: Context, rate: int, scale: float | None = 0.5):
    """Raw audio.

    Args:
        rate: In Hz,
            as stored.
    """

@register.transform("bare")
@dataclass
class Bare:
    size: int = 3
'''


def test_a_component_has_its_options_with_types_defaults_and_meanings(act):
    printed = act("help", "random_crop")
    assert printed.startswith("random_crop (transform, built in)\n\nCuts a part from a random")
    assert "  size: int | [int, int] | [int, int, int] (required)\n      One side," in printed
    assert "  padding: int = 0\n      Gives every image a border" in printed


def test_every_entry_prints_all_that_the_reference_has(capsys):
    import_plugins([])
    entries = [entry for entry in all_entries() if is_shipped(entry.factory)]
    print_help([entry.name for entry in entries])
    printed = " ".join(capsys.readouterr().out.split())
    for entry in entries:
        texts = [entry.summary, *(option.description for option in entry.options)]
        texts += [line for line in entry.details.splitlines() if not line.startswith("```")]
        assert [text for text in texts if " ".join(text.split()) not in printed] == []


@pytest.mark.parametrize(
    ("name", "headings"),
    [
        ("text", ["text (source, plugins/text.py)", "text (decoder, built in)"]),
        ("source=npy", ["npy (source, built in)"]),
        ("loader", ["loader (section)"]),
        ("loader.workers", ["loader (section)"]),
        ("loader.workers=8", ["loader (section)"]),
        ("transforms.pad.side", ["pad (transform, built in)"]),
        ("patience", ["loader.ray (section)", "storage (section)"]),
        ("source.allow_pickle", ["npy (source, built in)"]),
    ],
)
def test_a_name_may_be_written_as_in_an_override(name, headings, act):
    lines = act("help", name).splitlines()
    assert [line for line in lines if line.endswith(")") and " (" in line[:24]][
        : len(headings)
    ] == headings


def test_a_preset_prints_its_file(act):
    assert "crowd: leave_out" in act("help", "dataset=coco")
    assert "ids: ImageSets" in act("help", "voc")


def test_without_a_name_it_lists_what_there_is(act):
    assert "random_resized_crop" in act("help")


def test_an_unknown_name_gets_the_nearest(act):
    act("help", "random_crpo", code=2)
    assert 'Did you mean "random_crop"?' in act.err


def test_a_plugin_has_only_the_options_that_a_config_may_set(act, own_registry):
    plugins = f"plugins=[{write('mine.py', PLUGIN)}]"
    assert act("help", "pcm", plugins).split("Raw audio.\n\n")[1] == (
        "Options\n  rate: int (required)\n      In Hz, as stored.\n  scale: float = 0.5\n"
    )
    assert act("help", "bare", plugins).endswith("mine.py)\n\nOptions\n  size: int = 3\n")
    assert "rate" in json.loads(act("schema", plugins))["definitions"]["decoder.pcm"]["properties"]


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_its_usage(command, act):
    assert act("help", command) == act(command, "--help")
    assert act("help", command).startswith(f"Usage: pipelines {command} ")
