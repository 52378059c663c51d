"""What a file is, by its name."""

import re
from functools import lru_cache

from pipelines.core.suffixes import COMPRESSED_SUFFIXES, IMAGE_SUFFIXES, VIDEO_SUFFIXES
from pipelines.storage.compression import compressed_or_not

MEDIA = ("image", "audio", "video")
UNKNOWN = "unknown"

SUFFIXES = {
    "image": IMAGE_SUFFIXES,
    "audio": (".wav", ".flac", ".mp3", ".ogg", ".opus", ".m4a", ".aif", ".aiff"),
    "video": VIDEO_SUFFIXES,
    "csv": compressed_or_not((".csv",)),
    "tsv": compressed_or_not((".tsv", ".tab")),
    "jsonl": compressed_or_not((".jsonl", ".ndjson", ".json")),
    "text": compressed_or_not((".txt", ".text")),
    "tar": compressed_or_not((".tar", ".tgz")),
    "parquet": (".parquet", ".parq", ".pq"),
    "hdf5": (".h5", ".hdf5", ".hdf", ".he5"),
    "npy": (".npy",),
    "npz": (".npz",),
    "tokens": (".bin",),
}
"""For each kind, those that its source takes from a folder."""

_KINDS = {suffix: kind for kind, suffixes in SUFFIXES.items() for suffix in suffixes}
_COMPRESSION = "|".join(suffix[1:] for suffix in COMPRESSED_SUFFIXES)
_SUFFIX = re.compile(rf"(\.[a-z0-9]{{1,12}})?(\.({_COMPRESSION}))?\Z", re.IGNORECASE)
_DOCUMENT = re.compile(
    r"(readme|licen[cs]e|copying|citation|changelog)([._-]\w+)?(\.txt)?"
    r"|.*\.(py|sh|ipynb|md5|sha256|crc)|(md5|sha\d*)sums?(\.txt)?"
    r"|dataset_infos?\.json|thumbs\.db|desktop\.ini|_success",
    re.IGNORECASE,
)


@lru_cache(1 << 17)
def suffix_of(name: str) -> str:
    """As it is written, and with that of the compression: `.csv.gz`."""
    found = _SUFFIX.search(name[-20:])
    return found[0] if found else ""


def stem_of(name: str) -> str:
    return name.removesuffix(suffix_of(name))


def without_compression(name: str) -> str:
    return re.sub(rf"\.({_COMPRESSION})\Z", "", name, flags=re.IGNORECASE)


def kind_of(name: str) -> str:
    return _KINDS.get(suffix_of(name).lower(), UNKNOWN)


def is_document(name: str) -> bool:
    """Whether it is about the data, as a README is, so that nobody would miss it."""
    return bool(_DOCUMENT.fullmatch(name.rpartition("/")[2]))
