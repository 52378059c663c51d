"""Lists the pictures, and names the files that are passed over though they may be samples."""

import os
from collections import Counter

from pipelines.core.context import Context
from pipelines.core.errors import ConfigError, listed
from pipelines.core.suffixes import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from pipelines.storage import store_for
from pipelines.storage.listing import Listing, list_files

_UNREAD = (
    ".heic", ".heif", ".dcm", ".dicom", ".jxl", ".exr", ".hdr", ".tga", ".psd", ".svg", ".svs",
    ".dng", ".cr2", ".nef", ".arw", ".nii", ".nii.gz", ".npy", *VIDEO_SUFFIXES,
)  # fmt: skip


def list_pictures(path: str | list[str], suffixes: list[str] | None, context: Context) -> Listing:
    store = store_for(context)

    def listing_of(wanted: tuple[str, ...]) -> Listing:
        return list_files(store, path, wanted, option="source.path", progress=context.progress)

    if suffixes:
        return listing_of(tuple("." + suffix.lower().lstrip(".") for suffix in suffixes))
    patterns = [path] if isinstance(path, str) else path
    if not all(each and store.kind(store.absolute(each)) == "folder" for each in patterns):
        return listing_of(IMAGE_SUFFIXES)
    listing = listing_of(IMAGE_SUFFIXES + _UNREAD)
    endings = {ending.lower() for ending in {each[-4:] for each in listing.paths}}
    if endings.isdisjoint(suffix[-4:] for suffix in _UNREAD):
        return listing
    unread = [each for each in listing.paths if each.lower().endswith(_UNREAD)]
    pictures = [each for each in listing.paths if not each.lower().endswith(_UNREAD)]
    if unread:
        _tell_of_unread(unread, pictures, context)
    return Listing(pictures, passed_over=listing.passed_over + len(unread))


def _tell_of_unread(unread: list[str], pictures: list[str], context: Context) -> None:
    kinds = Counter(map(_suffix, unread)).most_common()
    decoder = {".npy": "array", **dict.fromkeys(VIDEO_SUFFIXES, "video")}.get(kinds[0][0])
    fix = f"the {decoder} decoder" if decoder else "a decoder of your own (register.decoder)"
    cause = (
        f"The images source passes over {listed(f'{count:,} {kind}' for kind, count in kinds)} "
        f"files, such as {unread[0]}"
    )
    fix = f"The files source reads them with {fix}."
    if not pictures:
        raise ConfigError(f"{cause}, and finds no image.\n{fix}")
    read = ",".join(sorted(set(map(_suffix, pictures))))
    context.doubt(f"{cause}.\n{fix} If they are not wanted, pass source.suffixes=[{read}].")


def _suffix(path: str) -> str:
    return os.path.splitext(path)[1].lower()
