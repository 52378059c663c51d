"""Carries the way to the data into the config, with variables in place of its secrets."""

import re
from collections.abc import Mapping
from typing import Any

from pipelines.core.errors import listed
from pipelines.core.urls import PUBLIC_OPTIONS, is_url, unsigned, without_secrets
from pipelines.drafting.draft import LIVE_DOLLAR, Draft, with_each_text
from pipelines.drafting.file_tree import FileTree

_URL_VARIABLE = "DATA_URL"


def hide_secret_url(draft: Draft, tree: FileTree, given: str) -> None:
    if not is_url(given) or given == unsigned(given) == without_secrets(given):
        return
    start, variable = tree.only_file or tree.root, _variable(_URL_VARIABLE)
    draft.config = with_each_text(draft.config, lambda text: text.replace(start, variable, 1))
    draft.doubt(
        "source",
        "The URL holds a password or a signature, which is left out here. Set the environment "
        f"variable {_URL_VARIABLE} to the whole URL.",
    )


def add_storage(draft: Draft, storage: Mapping[str, Any]) -> None:
    variables: list[str] = []

    def hidden(key: str, value: Any, is_public: bool) -> Any:
        if isinstance(value, Mapping):
            return {
                without_secrets(name): hidden(name, item, name in PUBLIC_OPTIONS)
                for name, item in value.items()
            }
        if not isinstance(value, bool | None) and not (is_public and _is_harmless(value)):
            name = "STORAGE_" + re.sub(r"[^A-Z0-9]+", "_", key.upper())
            variables.append(f"{name}_{len(variables) + 1}" if name in variables else name)
            return _variable(variables[-1])
        return value

    for key, value in storage.items():
        draft.section("storage")[key] = hidden(key, value, is_public=True)
    if variables:
        draft.doubt(
            "storage.options",
            "Values that may be secret are left out here. Set these environment variables to "
            f"them: {listed(variables, len(variables))}.",
        )


def _is_harmless(value: Any) -> bool:
    return without_secrets(str(value)) == str(value)


def _variable(name: str) -> str:
    return f"{LIVE_DOLLAR}{{oc.env:{name}}}"
