"""Keep names from users' files as text when a spreadsheet opens our CSV output."""

import re

from viewfuse.data.values import composed

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@].", re.DOTALL)
_SIGNED_NUMBER = re.compile(r"[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)


def escape_cell(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run; leave other text as it is.

    Text that already looks escaped gets one more, so that `unescape_cell` is exact.

    >>> escape_cell("=1+1"), escape_cell("-5"), escape_cell("TCGA-A1")
    ("'=1+1", '-5', 'TCGA-A1')
    """
    return "'" + text if _would_run(text.lstrip("'")) else text


def unescape_cell(text: str) -> str:
    """Undo `escape_cell`."""
    return text[1:] if text.startswith("'") and _would_run(text.lstrip("'")) else text


def as_name(cell: str) -> str:
    """An ID or a column's name, as it was before it was saved."""
    return unescape_cell(composed(cell))


def _would_run(text: str) -> bool:
    return bool(_FORMULA.match(text)) and not _SIGNED_NUMBER.fullmatch(text)
