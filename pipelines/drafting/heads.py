"""The start of a file, unpacked if need be."""

import codecs
from functools import partial
from typing import NamedTuple

from pipelines.core.byte_order_marks import marked_encoding
from pipelines.drafting.draft import Draft
from pipelines.drafting.file_tree import FileTree
from pipelines.drafting.yaml_writing import inline
from pipelines.storage.compression import INPUT_BYTES, decompressed

HEAD_BYTES = 256 << 10
_LONGEST_HEAD_BYTES = 16 << 20


class TextHead(NamedTuple):
    text: str
    is_whole: bool
    is_readable: bool
    """Whether it is UTF-8, or says by a mark what else it is."""

    @property
    def lines(self) -> list[str]:
        """Without one that is cut off."""
        lines = self.text.replace("\r\n", "\n").split("\n" if "\n" in self.text else "\r")
        return lines if self.is_whole and lines[-1] else lines[:-1]


def head_of(tree: FileTree, name: str, length: int = HEAD_BYTES) -> tuple[bytes, bool]:
    """And whether that is all of the file."""
    path, head = tree.path(name), b""
    with tree.store.open(path) as file:
        for chunk in decompressed(iter(partial(file.read, INPUT_BYTES), b""), path, length):
            head += chunk
            if len(head) > length:
                return head[:length], False
    return head, True


def text_head_of(tree: FileTree, name: str) -> TextHead:
    head, is_whole = head_of(tree, name)
    if not is_whole and head.count(b"\n") + head.count(b"\r") < 3:  # a line may be a whole book
        head, is_whole = head_of(tree, name, _LONGEST_HEAD_BYTES)
    decoder = codecs.getincrementaldecoder(marked_encoding(head) or "utf-8")
    try:
        text, is_readable = decoder().decode(head, is_whole), True
    except UnicodeError:
        text, is_readable = decoder("replace").decode(head, is_whole), False
    is_readable &= 10 * text.count("\0") <= len(text)  # UTF-16 without a mark has many
    return TextHead(text.removeprefix("\ufeff").replace("\0", ""), is_whole, is_readable)


def doubt_encoding(draft: Draft, name: str, head: TextHead) -> None:
    """A wrong guess would read without an error, so none is made."""
    if not head.is_readable:
        draft.source["encoding"] = None
        draft.doubt(
            "source.encoding",
            f"{inline(name)} is not UTF-8, and does not say what it is. It cannot be read until "
            "you write its encoding here, such as cp1252, cp949 or utf-16-le.",
        )
