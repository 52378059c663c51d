"""What the command prints when it has no arguments, or is asked for --help."""

import os
import sys
import textwrap

from pipelines.components.discovery import import_plugins
from pipelines.components.registry import BY_TITLE
from pipelines.config.search import Search
from pipelines.core.progress import notice

_EXAMPLES = (
    "dataset=en_hi loader.workers=8",
    "dataset=en_hi source.root=/data/en-hi split=test",
    "source=tsv source.path=passages.tsv",
    "my.yaml loader.batch_size=64",
    "dataset=images transforms.random_crop.size=128",
    "-m dataset=images loader.workers=0,2,8",
    "dataset=images --cfg job",
    "action=inspect dataset=wiki_passages",
    "action=preview dataset=images action.out=batch.png",
    "conf/config.yaml --node data action=inspect split=val",
    "action=list",
)


USAGES = {
    "init": """Usage: pipelines init PATH [storage.KEY=VALUE] [cache_dir=FOLDER] > my.yaml

Looks at a folder, a file or a URL, and prints a config for it. Each guess is a
comment that starts with "Unsure".""",
    "help": """Usage: pipelines help [NAME] [plugins=[FILE]]

Prints the options of a component or a section, such as npy or loader. NAME may
also be an option, as in loader.workers, or a preset, as in dataset=coco.""",
    "schema": """Usage: pipelines schema [plugins=[FILE]] > pipelines.schema.json

Prints the JSON Schema of a config. For an editor to use it, start the config
with: # yaml-language-server: $schema=pipelines.schema.json""",
}


def overview() -> str:
    command = "python run.py" if os.path.basename(sys.argv[0]) == "run.py" else "pipelines"
    import_plugins([], on_failure=lambda error: notice(str(error)))
    presets = {name: _lines_of(name) for name in Search().options("dataset")}
    layouts = [name for name, lines in presets.items() if any("???" in line for line in lines)]
    rows = {name: f"  {name:<16}{_summary(lines)}" for name, lines in presets.items()}
    components = [
        textwrap.fill(
            ", ".join(sorted(registry.factories)),
            80,
            initial_indent=f"{title:<18}",
            subsequent_indent=" " * 18,
        )
        for title, registry in BY_TITLE.items()
        if registry.factories
    ]
    return "\n".join(
        [
            "Pipelines turns a YAML description of data into PyTorch batches.",
            "",
            f"Usage: {command} [FILE.yaml] [KEY=VALUE ...] [--config-dir FOLDER] [-m]",
            f"       {command} APPLICATION.yaml --node KEY [KEY=VALUE ...] [-m]",
            f"       {command} init PATH   drafts a config for a folder, file or URL",
            f"       {command} help NAME   shows the options of anything below",
            f"       {command} schema      prints the JSON Schema, for editors",
            "",
            "Presets for dataset=NAME, each with sample data",
            *(row for name, row in rows.items() if name not in layouts),
            "",
            "Presets for your copy of the files",
            *(rows[name] for name in layouts),
            "",
            *components,
            f"{'Sections':<18}config, loader, subset, storage, sharding, decode, transforms",
            "",
            "Examples",
            *(f"  {command} {example}" for example in _EXAMPLES),
        ]
    )


def _lines_of(dataset: str) -> list[str]:
    path = Search().find(f"dataset/{dataset}")
    return path.read_text(encoding="utf-8").split("\n") if path else []


def _summary(lines: list[str]) -> str:
    """The first comment of a preset's file."""
    return next((line[2:] for line in lines if line.startswith("# ") and "@" not in line), "")
