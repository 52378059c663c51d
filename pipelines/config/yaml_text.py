"""Reads YAML without the guesses that change what people wrote.

YAML 1.1 turns the language code `no` into false, `007` into 7 and `2024_01` into 202401. Here
they stay text, and an option that wants a number or a truth value converts them.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from pipelines.config.limits import DEEPEST, check_yaml, too_deep
from pipelines.core.errors import ConfigError, quoted
from pipelines.core.progress import OnceOnly

_WHOLE = r"-?(?:0|[1-9][0-9]*)"
SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": _WHOLE,
    "float": rf"(?:{_WHOLE}(?:\.[0-9]*)?|-?\.[0-9]+)(?:[eE][-+]?[0-9]+)?|-?\.inf|\.nan",
    "merge": "<<",
}


_once = OnceOnly()


class _BoundedYaml(yaml.SafeLoader):
    """Stops at a depth that Python's stack still holds."""

    _depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self._depth > DEEPEST:
            raise too_deep(f"{self.name}, line {self.line + 1},")
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node

    def compose_document(self) -> Any:
        if (root := super().compose_document()) is not None:
            check_yaml(root, self.name)
        return root


class _LiteralYaml(_BoundedYaml):
    yaml_implicit_resolvers = {  # noqa: RUF012
        None: [
            (f"tag:yaml.org,2002:{tag}", re.compile(f"(?:{form})$"))
            for tag, form in SCALARS.items()
        ]
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
            if key.value in seen:
                problem = f'"{key.value}" appears twice'
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(key.value)
        for key, value in node.value:
            if key.value in ("transforms", "decode") and isinstance(value, yaml.MappingNode):
                self._tell_of_bare_names(value)
        return super().construct_mapping(node, deep)

    def _tell_of_bare_names(self, section: yaml.MappingNode) -> None:
        """YAML reads `to_tensor:` as null, which removes the entry."""
        for key, value in section.value:
            if value.value == "" and value.tag.endswith(":null"):
                place = f"{self.name}, line {key.start_mark.line + 1}"
                _once.notice(
                    place,
                    f"{place}: {quoted(str(key.value))} has nothing after its colon, and so is "
                    "left out.\nWrite {} there to use it, or null to leave it out.",
                )


def read_yaml(path: Path) -> tuple[dict[str, Any], str]:
    """A config file's contents, and its text."""
    with _reading(path) as text:
        loader = _LiteralYaml(text)
        loader.name = str(path)
        content = loader.get_single_data()
    if not isinstance(content, dict | None):
        raise ConfigError(
            f"{path} holds no keys.\nStart it with `source:` and that source's options."
        )
    return content or {}, text


def check_yaml_file(path: Path) -> None:
    """For a file that Hydra will read itself."""
    with _reading(path) as text:
        loader = _BoundedYaml(text)
        loader.name = str(path)
        loader.get_single_node()


@contextmanager
def _reading(path: Path) -> Iterator[str]:
    try:
        data = path.read_bytes()
        yield data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except ConfigError:
        raise
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}.\nCheck the path.") from None
    except UnicodeError:
        raise ConfigError(f"{path} is not UTF-8 text.\nSave it as UTF-8.") from None
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path}, line {mark.line + 1}" if mark else path
        raise ConfigError(
            f"{place}: {getattr(error, 'problem', error)}.\n"
            "Indent with spaces, and quote a value that starts with * or holds a colon."
        ) from None
