"""What one cell of a table holds: a number, a missing value or a word."""

import math
import re
import unicodedata
from numbers import Real
from typing import Any

_MISSING = frozenset(["", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "null", "?", ".", "-"])
# How TCGA, GDC and the sequence archives say that a value is missing.
_MISSING_PHRASE = re.compile(
    r"\[?not[ _](available|applicable|evaluated|reported|collected|provided|recorded)\]?"
    r"|\[(unknown|discrepancy|pending|completed)\]|'--|missing: .*"
)
# "None" is missing among numbers, but a level among words, as in a column of treatments.
_MISSING_AMONG_NUMBERS = {"none", "missing", "unknown", "-nan", "--", "\N{EN DASH}", "\N{EM DASH}"}

_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)")
_DRESSED_NUMBER = re.compile(r"[-+($€£ ]*\d[\d.,'\s]*([-%)$€£]|(?<=\s)[^\W\d][\w/]{0,5})?")
_ALLELES = re.compile(r"[a-z]|(([a-z])/?\2 ?)+", re.IGNORECASE)
_SWAP_MARKS = str.maketrans(",.", ".,")
_BOOLEANS = {"true": 1.0, "false": 0.0}


def as_number(cell: Any, decimal: str = ".") -> float | None:
    """The cell's value, NaN if it is missing, or None for a word."""
    if isinstance(cell, str) and decimal == "." and _NUMBER.fullmatch(cell):
        return float(cell)
    if isinstance(cell, Real):
        return float(cell)
    text = unicodedata.normalize("NFKC", str(cell)).strip().lower().replace("\N{MINUS SIGN}", "-")
    if text in _MISSING_AMONG_NUMBERS or is_missing(text):
        return float("nan")
    if decimal == "," and isinstance(cell, str):
        text = text.translate(_SWAP_MARKS)
    return float(text) if _NUMBER.fullmatch(text) else _BOOLEANS.get(text)


def is_missing(text: str) -> bool:
    return text.lower() in _MISSING or bool(_MISSING_PHRASE.fullmatch(text.lower()))


def is_word(cell: Any) -> bool:
    """Whether the cell is neither missing nor a number, with either decimal mark."""
    return as_number(cell) is None and as_number(cell, ",") is None


def is_value(cell: Any) -> bool:
    """Whether the cell is a number, with either decimal mark."""
    return not is_word(cell) and not math.isnan(as_number(cell) or 0)


def is_fraction(text: str) -> bool:
    return bool(re.fullmatch(r"[-+]?\d*[.,]\d+([eE][-+]?\d+)?", text))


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
    """A cell as a name or an ID. Whole numbers lose the ".0" that pandas adds beside a NaN."""
    if type(cell) is str:
        return cell
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)
