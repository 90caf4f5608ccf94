"""What `cluster` read, and how. It stands in summary.json, so that `teach` can read the same."""

import csv
import zlib
from dataclasses import dataclass, fields, replace
from io import StringIO
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from viewfuse.cli.clinical import Clinical
from viewfuse.cli.options import Reading, file_and_column, names_in
from viewfuse.errors import InputError, quoted

if TYPE_CHECKING:
    from viewfuse.data import Views

Group = TypeVar("Group", Reading, Clinical)

# The model knows how columns were encoded, and the number of a cluster may change.
_NOT_REPEATED = {"groups", "text_columns", "embed", "survival_reference"}
_MAY_NAME_FILES = {
    "truth",
    "batch",
    "adjust_for",
    "coordinates",
    "graphs",
    "covariates",
    "survival",
}


@dataclass
class Inputs:
    files: list[Path]
    reading: Reading
    clinical: Clinical

    def record(self, views: "Views") -> dict[str, Any]:
        options = {
            name: str(value) if isinstance(value, Path) else value
            for group in (self.reading, self.clinical)
            for name, value in _given(group).items()
            if name not in _NOT_REPEATED
        }
        return {
            "directory": str(Path.cwd()),
            "files": list(map(str, self.files)),
            "options": options,
            "checksum": checksum(views),
        }

    def completed(self, record: dict[str, Any] | None, folder: Path) -> "Inputs":
        """With the recorded files and options wherever none were given."""
        if record is None:
            if self.files:
                return self
            raise InputError(
                f"{folder} does not record its input files. Give them after the answers, with the "
                "options that they were read with."
            )
        # The project may have moved since.
        places = Path(record["directory"]), Path.cwd(), folder.absolute().parent
        complete = [p for p in places if all((p / file).exists() for file in record["files"])]
        if not complete and not self.files:
            raise InputError(
                f"{folder} was made from {quoted(record['files'])} in {places[0]}, which cannot "
                "be found. Give the input files after the answers."
            )
        home = next((place for place in [*complete, *places] if place.is_dir()), Path.cwd())
        options: dict[str, Any] = {
            name: _located(value, home) if name in _MAY_NAME_FILES else value
            for name, value in record["options"].items()
        }
        if "covariates" in options:
            options["covariates"] = Path(options["covariates"])
        files = self.files or [_nearby(home / file) for file in record["files"]]
        return Inputs(files, _with(self.reading, options), _with(self.clinical, options))

    def paths(self) -> list[Path]:
        outcomes, _ = self.clinical.survival_source()
        tables = [path for path in (self.clinical.covariates, outcomes) if path]
        return self.files + self.reading.paths() + tables


def checksum(views: "Views") -> int:
    """Of the values, in their order."""
    return zlib.crc32(views.row_hashes.tobytes())


def _given(group: Any) -> dict[str, Any]:
    values = {each.name: (getattr(group, each.name), each.default) for each in fields(group)}
    return {name: value for name, (value, default) in values.items() if value != default}


def _with(group: Group, recorded: dict[str, Any]) -> Group:
    own = {name: value for name, value in recorded.items() if hasattr(group, name)}
    return replace(group, **own | _given(group))


def _located(value: str | list[str], home: Path) -> str | list[str]:
    """The value of an option, with any file in it as it is reached from here."""
    if isinstance(value, list):
        line = StringIO()
        csv.writer(line, lineterminator="").writerow(_located(v, home) for v in names_in(value))
        return [line.getvalue()]
    path, column = file_and_column(value, home)
    return value if path is None else ":".join(filter(None, [str(_nearby(path)), column]))


def _nearby(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
