"""Which token a tokenizer means by `eos` or `bos`. Only the files beside its own say that."""

import json
import os
from typing import Any

from pipelines.components.options import OptionError
from pipelines.core.errors import first_line
from pipelines.transforms.tokenizers_library import local_file

ROLES = ("eos", "bos")
_FILES = ("tokenizer_config.json", "special_tokens_map.json", "config.json")


def token_in_role(tokenizer: str, role: str) -> str | int | None:
    """Its text or its id."""
    for file in _FILES:
        settings = _settings(tokenizer, file)
        token = settings.get(f"{role}_token") or settings.get(f"{role}_token_id")
        token = token.get("content") if isinstance(token, dict) else token
        if isinstance(token, str | int):
            return token
    return None


def _settings(tokenizer: str, file: str) -> dict[str, Any]:
    local = local_file(tokenizer)
    try:
        path = os.path.join(os.path.dirname(local), file) if local else _download(tokenizer, file)
        if path is None or not os.path.exists(path):
            return {}
        with open(path, encoding="utf-8-sig") as opened:
            return dict(json.load(opened))
    except Exception as error:  # the hub's client has many of its own
        raise OptionError(
            f'tokenizer: the {file} of "{tokenizer}" cannot be read: {first_line(str(error))}\n'
            "Mend it, or give the id in place of eos or bos."
        ) from None


def _download(name: str, file: str) -> str | None:
    from huggingface_hub import constants, hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

    try:
        return str(hf_hub_download(name, file))
    except LocalEntryNotFoundError as error:
        # A mirror answers with a bare 404. After any other failure the next file must not decide.
        response = getattr(error.__cause__, "response", None)
        if constants.HF_HUB_OFFLINE or getattr(response, "status_code", None) == 404:
            return None
        raise
    except EntryNotFoundError:
        return None
