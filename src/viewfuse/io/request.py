"""The options of one `read_views` call, and what its readers find along the way."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from viewfuse._runtime.types import Array
from viewfuse.data.columns.choices import Choices
from viewfuse.errors import InputError, quoted

COMPRESSED = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
# The options that take columns from the features.
COLUMN_ROLES = ("truth", "batch", "adjust_for", "coordinates")


def option(name: str) -> str:
    """How a message names an option, for Python and the command line at once."""
    flag = name.removesuffix("s") if name in ("graphs", "groups") else name.replace("_", "-")
    return f"`{name}=` / `--{flag}`"


def stem(path: Path) -> str:
    """The file's name without its format and compression."""
    return Path(path.stem).stem if path.suffix.lower() in COMPRESSED else path.absolute().stem


@dataclass
class Labels:
    """Values about the samples, None where unknown, before they are matched to them."""

    values: Array
    ids: Array | None
    source: str


@dataclass
class Request:
    """See `read_views` for the options. Here `truth`, `batch` and the like name no files."""

    views: Sequence[str] = ()
    variable: Sequence[str] = ()
    layer: Sequence[str] = ()
    obsm: Sequence[str] = ()
    prefixes: Sequence[str] = ()
    exclude: Sequence[str] = ()
    include: Sequence[str] = ()
    truth: Sequence[str] = ()
    batch: Sequence[str] = ()
    adjust_for: Sequence[str] = ()
    coordinates: Sequence[str] = ()
    graphs: Sequence[str] = ()
    transpose: bool | Sequence[str] | None = None
    id_column: str | None = None
    id_part: int | str | None = None
    header: bool | None = None
    decimal: str | None = None
    encoding: str | None = None
    min_counts: int | None = None
    lazy: bool = False
    text: Sequence[str] = ()
    choices: Choices = field(default_factory=Choices)

    notes: list[str] = field(default_factory=list)
    labels: list[Labels] = field(default_factory=list)
    taken: dict[tuple[str, str], list[Labels]] = field(default_factory=dict)  # by option and name
    order: Array | None = None  # of the samples, where a file states one for several views
    _offered: dict[str, dict[str, None]] = field(default_factory=dict)

    @property
    def reserved(self) -> tuple[str, ...]:
        """The names that describe the samples, and so are neither features nor IDs."""
        return (*self.truth, *self.batch, *self.adjust_for, *self.coordinates, *self.graphs)

    @property
    def not_ids(self) -> set[str]:
        return {*self.reserved, *self.exclude, *self.choices.named_columns()}

    def with_truth_as_asked(self, names: Sequence[str]) -> list[str]:
        """Column names, with the truth's spelled as the user gave it, if only its case differs."""
        asked = {name.casefold(): name for name in self.truth if name not in names}
        return [asked.pop(name.casefold(), name) for name in names]

    def offer_columns(self, choices: Iterable[str]) -> list[tuple[str, str]]:
        """The option and the name of each of these columns that was asked for."""
        names = list(choices)
        return [(role, name) for role in COLUMN_ROLES for name in self.offer(role, names)]

    def take(self, role: str, name: str, labels: Labels) -> None:
        (self.labels if role == "truth" else self.taken.setdefault((role, name), [])).append(labels)

    def offer(self, name: str, choices: Iterable[str]) -> list[str]:
        """Record what a file has for an option, and return those of them that were asked for."""
        offered = dict.fromkeys(choices)
        self._offered.setdefault(name, {}).update(offered)
        return [choice for choice in self._asked(name) if choice in offered]

    def wants_view(self, name: str) -> bool:
        return bool(self.offer("views", [name])) or not self.views

    def transposes(self, path: Path, name: str) -> bool | None:
        """Whether the user said that samples are columns here; None if they did not say."""
        if self.transpose is None or isinstance(self.transpose, bool):
            return self.transpose
        return bool(self.offer("transpose", [name, path.name, str(path)])) or None

    def includes(self, name: str) -> bool:
        """Whether the user wants this row, column or variable as it stands, against any guess."""
        return name in self.offer("include", [name])

    def not_excluded(self, names: Array, source: str) -> Array:
        if excluded := self.offer("exclude", names):
            self.notes.append(f"Excluded from {source}: {quoted(excluded)}.")
        return np.isin(names, excluded, invert=True)

    def wanted_columns(self, names: Array, source: str) -> Array:
        """Mark the columns that become features."""
        keep = self.not_excluded(names, source) & np.isin(names, self.reserved, invert=True)
        prefixed = np.array([name.startswith(tuple(self.prefixes)) for name in names], bool)
        if prefixed.any() and (unused := names[keep & ~prefixed]).size:
            self.notes.append(f"Unused in {source}, as they have no such prefix: {quoted(unused)}.")
        return keep & prefixed if prefixed.any() else keep

    def check_all_found(self, *names: str) -> None:
        """A mistyped name must not pass: it could leave the truth among the features."""
        for name in names:
            offered = self._offered.get(name, {})
            for choice in self._asked(name):
                if choice not in offered:
                    what = "neither a file nor" if name in (*COLUMN_ROLES, "graphs") else "not"
                    raise InputError(
                        f"{option(name)} names {choice!r}, which is {what} in the input. "
                        f"The choices there are: {quoted(offered, 20)}."
                    )

    def _asked(self, name: str) -> Sequence[str]:
        asked = getattr(self, name)
        if isinstance(asked, str):
            return (asked,)
        return asked if isinstance(asked, Sequence) else ()
