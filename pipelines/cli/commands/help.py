"""`pipelines help NAME`: a component's or a section's entry in the reference, or a preset."""

import difflib
import re
import textwrap

from pipelines.cli.commands.plugins import after_importing_plugins
from pipelines.cli.overview import USAGES, overview
from pipelines.cli.terminal import WIDTH
from pipelines.components.shipped import origin_of
from pipelines.config.search import Search
from pipelines.core.errors import ConfigError, printable, quoted
from pipelines.reference.entries import REQUIRED, SECTION, Option, ReferenceEntry, all_entries
from pipelines.reference.value_types import alternatives, schema_of

_FENCED = re.compile(r"^```\w*\n(.*?)\n```$", re.DOTALL | re.MULTILINE)


def print_help(arguments: list[str]) -> None:
    names = after_importing_plugins(arguments)
    pages = [page for name in names for page in _pages_about(name)] if names else [overview()]
    print(printable("\n\n\n".join(pages)))


def _pages_about(asked: str) -> list[str]:
    """`npy`, `source=npy`, `npy.path`, `loader.workers`, `workers` and `dataset=coco` all work."""
    entries, presets = all_entries(), Search().options("dataset")
    group, _, name = asked.rpartition("=")
    if name in USAGES:
        return [USAGES[name]]
    if group == "dataset" and name in presets:
        return [_preset(name)]
    if pages := [_entry(entry) for entry in entries if entry.name == name]:
        return pages
    if name in presets:
        return [_preset(name)]
    key = asked.partition("=")[0]
    if pages := _options_called(key, entries):
        return pages
    known = [entry.name for entry in entries] + presets
    known += [f"{entry.name}.{each.name}" for entry in entries for each in entry.options]
    known += [each.name for entry in entries for each in entry.options]
    nearest = difflib.get_close_matches(name, known, n=1)
    hint = f' Did you mean "{nearest[0]}"?' if nearest else ""
    raise ConfigError(
        f"There is no component, section, option or preset {quoted(asked)}.{hint}\n"
        "`help` alone lists them. For one of your own, add plugins=[FILE]."
    )


def _options_called(key: str, entries: list[ReferenceEntry]) -> list[str]:
    *owners, name = key.split(".")
    found = [
        f"{_heading(entry)}\n{_option(option)}"
        for entry in entries
        for option in entry.options
        if option.name == name
        and (not owners or owners[-1] in (entry.name.rpartition(".")[2], entry.kind))
    ]
    return ["\n\n".join(found)] if found else []


def _preset(name: str) -> str:
    path = Search().find(f"dataset/{name}")
    assert path
    return f"dataset={name} (preset, {path})\n\n{path.read_text(encoding='utf-8').rstrip()}"


def _heading(entry: ReferenceEntry) -> str:
    origin = "" if entry.kind == SECTION else f", {origin_of(entry.factory)}"
    return f"{entry.name} ({entry.kind}{origin})"


def _entry(entry: ReferenceEntry) -> str:
    options = "\n".join(map(_option, entry.options))
    parts = [
        _heading(entry),
        _wrapped(entry.summary),
        f"Options\n{options}" if options else "",
        _details(entry.details),
    ]
    return "\n\n".join(filter(None, parts))


def _option(option: Option) -> str:
    kinds = " | ".join(alternatives(schema_of(option.annotation)))
    default = "(required)" if option.default is REQUIRED else f"= {option.spelled_default}"
    lines = [
        _wrapped(f"{option.name}: {kinds} {default}", "  ", "    "),
        _wrapped(option.description, " " * 6, " " * 6),
    ]
    return "\n".join(filter(None, lines))


def _details(markdown: str) -> str:
    blocks = []
    for place, part in enumerate(_FENCED.split(markdown)):
        if place % 2:
            blocks.append(textwrap.indent(part, "    "))
        else:
            blocks += [_paragraph(each) for each in part.split("\n\n") if each.strip()]
    return "\n\n".join(blocks)


def _paragraph(text: str) -> str:
    items = re.split(r"\n(?=- )", text.strip())
    return "\n".join(_wrapped(item, "", "  " if item.startswith("- ") else "") for item in items)


def _wrapped(text: str, first: str = "", later: str = "") -> str:
    return textwrap.fill(
        " ".join(text.split()),
        WIDTH,
        initial_indent=first,
        subsequent_indent=later,
        break_long_words=False,
        break_on_hyphens=False,
    )
