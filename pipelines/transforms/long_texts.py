"""Encodes a long text in parts, since a tokenizer takes about 150 bytes for each character."""

import re
from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from pipelines.core.protocols import Array

Encode: TypeAlias = Callable[[str], Array]

PART_CHARACTERS = 1 << 18
_CONTEXT_CHARACTERS = 512
_TRIES_IN_A_ROW = 8
_END_OF_WORD = re.compile(r"(?<=\w)\W")


def encoded_in_parts(text: str, encode: Encode, encode_plainly: Encode) -> Array:
    """`encode_plainly` adds no special tokens."""
    plain, whole = encode_plainly(text[:_CONTEXT_CHARACTERS]), encode(text[:_CONTEXT_CHARACTERS])
    places = range(len(whole) - len(plain) + 1)
    fitting = [at for at in places if np.array_equal(whole[at : at + len(plain)], plain)]
    if len(fitting) != 1:  # so it is not known which special tokens come first
        return encode(text)
    (at,) = fitting
    parts = map(encode_plainly, _parts(text, encode_plainly))
    return np.concatenate([whole[:at], *parts, whole[at + len(plain) :]])


def encoded_start(text: str, encode: Encode, max_length: int) -> Array:
    """`encode` keeps `max_length` ids. It gets as much of the text as has a say in those."""
    size = 8 * max_length + _CONTEXT_CHARACTERS
    while 2 * size < len(text):
        ids = encode(text[:size])
        if len(ids) == max_length and np.array_equal(ids, encode(text[: 2 * size])):
            return ids
        size *= 4
    return encode(text)


def _parts(text: str, encode: Encode) -> Iterator[str]:
    start, place, tries = 0, PART_CHARACTERS, 0
    while word_end := _END_OF_WORD.search(text, place):
        place, tries = word_end.start(), tries + 1
        if (next_start := _start_after_cut(text, place, encode)) is not None:
            yield text[start:place]
            start, tries = next_start, 0
        place += 1 if tries % _TRIES_IN_A_ROW else PART_CHARACTERS
    yield text[start:]


def _start_after_cut(text: str, place: int, encode: Encode) -> int | None:
    """None if a cut would change the ids around it. Some tokenizers add the space themselves."""
    first, stop = place - _CONTEXT_CHARACTERS, place + _CONTEXT_CHARACTERS
    whole, before = encode(text[first:stop]), encode(text[first:place])
    for start in (place, place + 1) if text[place] == " " else (place,):
        if np.array_equal(np.append(before, encode(text[start:stop])), whole):
            return start
    return None
