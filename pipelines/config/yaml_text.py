"""Reads YAML without the guesses that change what people wrote.

YAML 1.1 turns the language code `no` into false, `007` into 7 and `2024_01` into 202401. Here
they stay text, and an option that wants a number or a truth value converts them.
"""

import re
from pathlib import Path
from typing import Any

import yaml

from pipelines.core.errors import ConfigError

_WHOLE = r"-?(?:0|[1-9][0-9]*)"
SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": _WHOLE,
    "float": rf"(?:{_WHOLE}(?:\.[0-9]*)?|-?\.[0-9]+)(?:[eE][-+]?[0-9]+)?|-?\.inf|\.nan",
    "merge": "<<",
}


class _LiteralYaml(yaml.SafeLoader):
    yaml_implicit_resolvers = {  # noqa: RUF012
        None: [
            (f"tag:yaml.org,2002:{tag}", re.compile(f"(?:{form})$"))
            for tag, form in SCALARS.items()
        ]
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        keys = [key.value for key, _ in node.value]
        for at, (key, _) in enumerate(node.value):
            if key.value in keys[:at]:
                problem = f'"{key.value}" appears twice'
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> tuple[dict[str, Any], str]:
    """A config file's contents, and its text."""
    try:
        data = path.read_bytes()
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
        content = yaml.load(text, _LiteralYaml)
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}.\nCheck the path.") from None
    except UnicodeError:
        raise ConfigError(f"{path} is not UTF-8 text.\nSave it as UTF-8.") from None
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path}, line {mark.line + 1}" if mark else path
        raise ConfigError(
            f"{place}: {getattr(error, 'problem', error)}.\n"
            "Indent with spaces, and quote a value that starts with * or holds a colon."
        ) from None
    if not isinstance(content, dict | None):
        raise ConfigError(
            f"{path} holds no keys.\nStart it with `source:` and that source's options."
        )
    return content or {}, text
