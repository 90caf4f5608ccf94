"""What calamine does not tell of a worksheet: its size in advance, and formulas without a value.

Both come from searches of the sheet's XML, which cost a fraction of a parse.
"""

import re
from collections.abc import Collection
from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile

from viewfuse.errors import InputError
from viewfuse.io import limits

_ADDRESS = re.compile(rb""" r=["']([A-Z]*)(\d+)""")
_FORMULA_WITHOUT_VALUE = re.compile(rb"f>\s*(<[\w:]*v\s*(/>|></[\w:]*v>)\s*)?</(\w+:)?c>")

Formulas = dict[str, tuple[int, int]]  # the row and column, from 1, of addresses such as "C3"


def inspect_sheets(path: Path, titles: Collection[str]) -> dict[str, Formulas]:
    """Refuse sheets that span too many cells, and list the formulas that store no value."""
    formulas, n_cells = {}, 0
    with ZipFile(path) as archive:
        members = _members(archive)
        for title in titles:
            xml = archive.read(members[title])
            n_cells += _span(xml)
            if n_cells > limits.MAX_SHEET_CELLS:
                raise InputError(
                    f"{path} spans more than {limits.MAX_SHEET_CELLS:,} cells, the limit "
                    "for Excel. Delete stray cells far from the table, or save it as CSV."
                )
            found = (_last_address(xml, at.start()) for at in _FORMULA_WITHOUT_VALUE.finditer(xml))
            formulas[title] = {
                f"{letters}{row}": (row, _column(letters)) for letters, row in found if letters
            }
    return formulas


def _members(archive: ZipFile) -> dict[str, str]:
    """Each sheet's file in the archive, by its title."""
    # Names in an archive of this format ignore letter case.
    files = {name.lower().replace("\\", "/"): name for name in archive.namelist()}
    book = next(name for name in files if name.rpartition("/")[2] == "workbook.xml")
    folder = book.removesuffix("workbook.xml")
    targets = {}
    for link in ElementTree.fromstring(archive.read(files[f"{folder}_rels/workbook.xml.rels"])):
        target = link.attrib["Target"].lower()
        targets[link.get("Id")] = files.get(target.lstrip("/")) or files.get(folder + target, "")
    sheets = ElementTree.fromstring(archive.read(files[book])).iterfind(".//{*}sheet")
    return {
        sheet.attrib["name"]: targets[value]
        for sheet in sheets
        for key, value in sheet.items()
        if key.endswith("}id")
    }


def _span(xml: bytes) -> int:
    """The cells from A1 to the last filled row and column. Addresses are optional."""
    height = width = 0
    for row in xml.split(b"row>")[:-1]:
        if (end := row.rfind(b"c>")) >= 0:  # an empty cell has no closing tag
            letters, number = _last_address(row, end)
            height = max(height + 1, number)
            width = max(width, _column(letters) or row.count(b"c>"))
    return height * width


def _last_address(xml: bytes, end: int) -> tuple[str, int]:
    found = _ADDRESS.match(xml, max(xml.rfind(b" r=", 0, end), 0))
    return (found[1].decode(), int(found[2])) if found else ("", 0)


def _column(letters: str) -> int:
    return sum((ord(letter) - ord("A") + 1) * 26**at for at, letter in enumerate(letters[::-1]))
