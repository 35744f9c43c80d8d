"""Whether a block of delimited text is so regular that every parser reads it alike.

Polars parses twice as fast as Arrow, and on every core, but it pads a short row and cuts a long one silently.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

_QUOTE, _FEED, _RETURN = b'"\n\r'
# So much text stays in a core's cache while each byte is sought in it.
_STRETCH = 1 << 17


def is_regular(block: bytes, separator: str, width: int, quoted: bool) -> bool:
    """Each line is one row of `width` fields, and quotes stand only around whole fields.

    The block ends with a line feed.
    """
    text = np.frombuffer(block, np.uint8)
    sought = [_FEED, ord(separator), *(byte for byte in (_RETURN, _QUOTE) if byte in block)]
    marks = dict(zip(sought, map(_Marks, _bits(text, sought)), strict=True))
    ends, separators = marks[_FEED].places(), marks[ord(separator)]
    if _RETURN in marks and (text[marks[_RETURN].places() + 1] != _FEED).any():
        return False
    counts = separators.before(ends)
    if quoted and _QUOTE in marks:
        quotes = marks[_QUOTE].places()
        quotes_before = np.searchsorted(quotes, ends)
        if (quotes_before & 1).any():
            return False
        # A doubled quote closes the value and opens it again.
        opening, closing = quotes[::2], quotes[1::2]
        is_edge = np.isin(np.arange(256), [ord(separator), _QUOTE, _FEED, _RETURN])
        if not (is_edge[text[opening - 1]].all() and is_edge[text[closing + 1]].all()):
            return False
        in_values = np.append(0, np.cumsum(separators.before(closing) - separators.before(opening)))
        counts -= in_values[quotes_before // 2]
    # With one column, a blank line could not be told from a row.
    return width > 1 and bool((np.diff(counts, prepend=0) == width - 1).all())


def _bits(text: NDArray[np.uint8], sought: list[int]) -> NDArray[np.uint64]:
    """For each byte that is sought, a row with one bit for each place in the text."""
    bits = np.zeros((len(sought), -(-len(text) // 64) * 8), np.uint8)
    column = np.array(sought, np.uint8)[:, None]
    for start in range(0, len(text), _STRETCH):
        packed = np.packbits(text[start : start + _STRETCH] == column, axis=1, bitorder="little")
        bits[:, start // 8 : start // 8 + packed.shape[1]] = packed
    return bits.view("<u8")


class _Marks:
    """Where one byte stands. Taking 64 places at a time is several times quicker than `np.flatnonzero`."""

    def __init__(self, words: NDArray[np.uint64]) -> None:
        self._words = words

    @cached_property
    def _through_word(self) -> NDArray[np.int64]:
        return np.bitwise_count(self._words).astype(np.int64).cumsum()

    def before(self, places: NDArray[np.intp]) -> NDArray[np.int64]:
        word, bit = places >> 6, (places & 63).astype(np.uint64)
        return self._through_word[word] - np.bitwise_count(self._words[word] >> bit)

    def places(self) -> NDArray[np.intp]:
        word = np.flatnonzero(self._words != 0)
        left, found = self._words[word], []
        while len(word):
            found.append(64 * word + np.bitwise_count(~left & (left - 1)))
            left &= left - 1
            has_more = np.flatnonzero(left != 0)
            word, left = word[has_more], left[has_more]
        return np.sort(np.concatenate(found)) if len(found) > 1 else found[0]
