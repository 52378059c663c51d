"""Writes the pages of the reference that come from annotations and docstrings: `make docs`."""

import inspect
import json
import os
import re
from pathlib import Path
from typing import Any

import pipelines
from pipelines.cli import actions  # noqa: F401  (importing registers them)
from pipelines.components.discovery import import_plugins
from pipelines.components.registry import (
    ACTIONS,
    COLLATES,
    DECODERS,
    SHARDINGS,
    SOURCES,
    TRANSFORMS,
)
from pipelines.loader import Loader
from pipelines.reference.docstrings import described
from pipelines.reference.entries import REQUIRED, Option, ReferenceEntry, entries_of, section
from pipelines.reference.schema import config_schema
from pipelines.reference.value_types import alternatives, schema_of

FOLDER = Path(__file__).resolve().parent / "reference"
MARK = "<!-- Generated from docstrings by `make docs`. Edit those, and not this page. -->"

# With the members that are public. Any other member is private, whatever it is called.
PYTHON_API: dict[Any, str] = {
    pipelines.load: "",
    pipelines.build: "",
    Loader: "__iter__ __len__ num_samples classes source epoch state_dict load_state_dict "
    "set_epoch seek sampler stats close",
    pipelines.on_fields: "",
    pipelines.ConfigError: "",
    pipelines.DataError: "",
    pipelines.register: "",
    pipelines.Context: "doubt",
    pipelines.Files: "paired lines json_records records rows index open gather gather_rows "
    "require_unchanged facts fingerprint paths copies is_remote cache_bytes prefetch "
    "mapped_copies decoded_groups",
    pipelines.field_names: "",
    pipelines.Content: "read open local_path size",
    pipelines.decode_image: "",
    pipelines.DeferredSound: "cut realise",
    pipelines.DeferredVideo: "cut take realise",
    pipelines.DeferredVolume: "",
    pipelines.testing.check_source: "",
    pipelines.testing.check_transform: "",
}
_MADE_FOR_YOU = (
    Loader, pipelines.Context, pipelines.register, pipelines.ConfigError, pipelines.DataError,
)  # fmt: skip


def generated_files() -> dict[str, str]:
    import_plugins([])
    sections = ("config", "loader", "loader.ray", "subset", "storage", "sharding")
    pages = {
        "config.md": ("Config sections", [*map(section, sections), *entries_of(SHARDINGS)]),
        "sources.md": ("Sources", entries_of(SOURCES)),
        "decoders.md": ("Decoders", [section("decode"), *entries_of(DECODERS)]),
        "transforms.md": (
            "Transforms and collate functions",
            [section("transforms"), *entries_of(TRANSFORMS), *entries_of(COLLATES)],
        ),
        "actions.md": ("Actions", entries_of(ACTIONS)),
    }
    files = {name: _page(title, _entries(entries)) for name, (title, entries) in pages.items()}
    api = {each.__name__: _api(each, members.split()) for each, members in PYTHON_API.items()}
    return files | {"python.md": _page("Python API", api), "schema.json": _schema()}


def _page(title: str, parts: dict[str, str]) -> str:
    contents = ", ".join(f"[`{name}`](#{name.replace('.', '').lower()})" for name in parts)
    blocks = [f"## {name}\n\n{text}" for name, text in parts.items()]
    return _with_links("\n\n".join([MARK, f"# {title}", contents, *blocks])) + "\n"


def _with_links(text: str) -> str:
    """Docstrings name a page by its path, which reads well in a terminal too."""

    def link(match: re.Match[str]) -> str:
        page, anchor = FOLDER.parents[1] / match[1], match[2] or ""
        content = page.read_text(encoding="utf-8")
        title = content.partition("\n")[0].removeprefix("# ")
        heading = re.search(rf"(?im)^#+ ({anchor[1:].replace('-', '.')})$", content)
        label = f"{title}: {heading[1]}" if heading else title
        return f"[{label}]({os.path.relpath(page, FOLDER)}{anchor})"

    return re.sub(r"(docs/[\w/-]+\.md)(#[\w-]+)?", link, text)


def _entries(entries: list[ReferenceEntry]) -> dict[str, str]:
    parts, first_names = {}, dict[str, str]()
    for entry in entries:
        text = _entry(entry)
        first = first_names.setdefault(text, entry.name)
        parts[entry.name] = text if first == entry.name else f"As [`{first}`](#{first})."
    return parts


def _entry(entry: ReferenceEntry) -> str:
    example = re.match(r"```.*?```", entry.details, re.DOTALL)
    notes = entry.details[example.end() :].strip() if example else entry.details
    head = ["| Option | Type | Default | Meaning |", "|---|---|---|---|"]
    table = "\n".join([*head, *map(_row, entry.options)]) if entry.options else ""
    use = f"Choose it with `sharding.type: {entry.name}`." if entry.kind == SHARDINGS.kind else ""
    return "\n\n".join(filter(None, [entry.summary, use, example and example[0], table, notes]))


def _row(option: Option) -> str:
    kinds = ", ".join(f"`{kind}`" for kind in alternatives(schema_of(option.annotation)))
    default = "required" if option.default is REQUIRED else f"`{option.spelled_default}`"
    cells = [f"`{option.name}`", kinds, "" if option.default is None else default]
    escaped = (cell.replace("|", r"\|") for cell in (*cells, option.description))
    return f"| {' | '.join(escaped)} |"


def _api(thing: Any, members: list[str]) -> str:
    call = "" if thing in _MADE_FOR_YOU else f"`{thing.__name__}{_signature(thing)}`"
    blocks = [call, _description(thing)]
    for name in members:
        member = getattr(thing, name)
        signature = _signature(member) if callable(member) else ""
        blocks += [f"### `{thing.__name__}.{name}{signature}`", _description(member)]
    return "\n\n".join(filter(None, blocks))


def _signature(function: Any) -> str:
    parameters = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    spelled = str(inspect.Signature(bare)).replace("<class 'numpy.uint8'>", "numpy.uint8")
    return spelled.replace("'no such option'", "...")


def _description(thing: Any) -> str:
    summary, details, arguments = described(thing)
    listed = "\n".join(f"- `{name}`: {text}" for name, text in arguments.items())
    return "\n\n".join(filter(None, [summary, details, listed]))


def _schema() -> str:
    """A line for each definition, so that a change of one option is a change of one line."""
    schema = config_schema()
    definitions = schema.pop("definitions")
    lines = ",\n".join(
        f"{json.dumps(name)}: {json.dumps(each)}" for name, each in definitions.items()
    )
    return f'{json.dumps(schema)[:-1]}, "definitions": {{\n{lines}\n}}}}\n'


if __name__ == "__main__":
    for name, text in generated_files().items():
        (FOLDER / name).write_text(text, encoding="utf-8")
