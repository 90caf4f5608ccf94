"""What one cell of a table holds: a number, a gap or a word."""

import re
import unicodedata
from numbers import Real
from typing import Any

MISSING = frozenset(["", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "null", "?", ".", "-"])
# "None" is a gap among numbers, but a level among words, as in a column of treatments.
MISSING_AMONG_NUMBERS = MISSING | {"none", "missing", "-nan", "--", "\N{EN DASH}", "\N{EM DASH}"}

_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)")
_DRESSED_NUMBER = re.compile(r"[-+($€£ ]*\d[\d.,'\s]*([-%)$€£]|(?<=\s)[^\W\d][\w/]{0,5})?")
_ALLELES = re.compile(r"[a-z]|(([a-z])/?\2 ?)+", re.IGNORECASE)
_SWAP_MARKS = str.maketrans(",.", ".,")
_BOOLEANS = {"true": 1.0, "false": 0.0}


def as_number(cell: Any, decimal: str = ".") -> float | None:
    """The cell's value, NaN for a gap, or None for a word."""
    if isinstance(cell, Real):
        return float(cell)
    text = unicodedata.normalize("NFKC", str(cell)).strip().lower().replace("\N{MINUS SIGN}", "-")
    if text in MISSING_AMONG_NUMBERS:
        return float("nan")
    if decimal == "," and isinstance(cell, str):
        text = text.translate(_SWAP_MARKS)
    return float(text) if _NUMBER.fullmatch(text) else _BOOLEANS.get(text)


def is_dressed_number(text: str) -> bool:
    """Whether the text is a number with a unit, brackets or marks between its digits."""
    return bool(_DRESSED_NUMBER.fullmatch(text))


def composed(text: str) -> str:
    """The text with each accented letter as one character; macOS may save it as two."""
    return unicodedata.normalize("NFC", text)


def plain_spelling(word: str) -> str:
    """What stays the same however a word is typed. In genotypes such as "Aa", case has meaning."""
    word = unicodedata.normalize("NFKC", word).rstrip(".")
    return word if _ALLELES.fullmatch(word) else " ".join(word.casefold().split())


def as_text(cell: Any) -> str:
    """A cell as a name or an ID. Whole numbers lose the ".0" that a gap in their column adds."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)
