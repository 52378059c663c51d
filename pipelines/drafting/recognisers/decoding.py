"""The `decode` entries of images, audio and video, and the transforms that make batches of them."""

from importlib.util import find_spec
from typing import Any

from pipelines.drafting.draft import Draft
from pipelines.drafting.presets import from_preset, shipped_transforms

_LIBRARIES = {"audio": "soundfile", "video": "av"}
_SPEECH_RATE = 16000


def add_decoder(draft: Draft, field: str, kind: str, options: dict[str, Any] | None = None) -> None:
    entry = {} if field == kind else {"type": kind}
    draft.section("decode")[field] = entry | (options or {})
    if kind == "audio":
        draft.config["decode"][field]["rate"] = _SPEECH_RATE


def add_transforms(draft: Draft) -> None:
    """Files differ in size and length, so without these they would not stack."""
    kinds = _decoders(draft)
    transforms = draft.section("transforms")
    if "video" in kinds.values():
        preset = from_preset("video_folders").config
        transforms |= preset["transforms"]
        draft.section("loader").update(preset["loader"])
    elif "mask" in kinds.values():
        transforms |= shipped_transforms("segmentation")
    elif "image" in kinds.values():
        transforms |= shipped_transforms("images")
    if sounds := [field for field, kind in kinds.items() if kind == "audio"]:
        transforms["pad"] = {"fields": sounds}
    if not transforms:
        del draft.config["transforms"]


def doubt_decoders(draft: Draft) -> None:
    for field, kind in _decoders(draft).items():
        if kind == "audio":
            draft.doubt(
                f"decode.{field}",
                "Audio is resampled to the usual rate for speech, and made mono. Write your "
                "model's rate, or rate: stored to keep each file's, and mono: false for channels.",
            )
        if kind in _LIBRARIES and find_spec(_LIBRARIES[kind]) is None:
            draft.doubt(
                f"decode.{field}",
                f"The {kind} decoder needs {_LIBRARIES[kind]}, which is not installed here. Run "
                f'pip install "batch-pipelines[{kind}]".',
            )


def _decoders(draft: Draft) -> dict[str, str]:
    entries = draft.config.get("decode", {})
    return {field: entry.get("type", field) for field, entry in entries.items()}
