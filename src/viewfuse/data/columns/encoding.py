"""The record of how a view is made from a table's columns, and running it on rows."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from viewfuse._runtime.types import Array, Table
from viewfuse.data.columns.parsing import CellError, as_documents
from viewfuse.data.columns.steps import TEXT_STEPS, ColumnStep, Number, WordCounts, step_from
from viewfuse.data.values import as_text
from viewfuse.errors import InputError, quoted

MAX_LISTED_FAULTS = 20


@dataclass(frozen=True)
class Encoding:
    """How one view is made. Text has a single step; other views have one for each column."""

    table: str
    steps: tuple[ColumnStep, ...]

    @classmethod
    def from_description(cls, description: Mapping[str, Any]) -> "Encoding":
        return cls(description["table"], tuple(map(step_from, description["steps"])))

    def description(self) -> dict[str, Any]:
        """In the types that a model file holds."""
        return {"table": self.table, "steps": tuple({"op": s.op, **vars(s)} for s in self.steps)}

    @property
    def columns(self) -> list[str]:
        return [column for step in self.steps for column in step.columns]

    @property
    def features(self) -> Array:
        return np.array([feature for step in self.steps for feature in step.features], object)

    @property
    def is_text(self) -> bool:
        return isinstance(self.steps[0], TEXT_STEPS)

    @property
    def counts_words(self) -> bool:
        return isinstance(self.steps[0], WordCounts)

    @property
    def has_only_numbers(self) -> bool:
        return all(isinstance(step, Number) for step in self.steps)

    def step_of_each_feature(self) -> list[ColumnStep]:
        return [step for step in self.steps for _ in step.features]

    def of_features(self, keep: Array) -> "Encoding":
        """With the columns whose features the mask keeps."""
        steps = dict.fromkeys(compress(self.step_of_each_feature(), keep))
        return Encoding(self.table, tuple(steps))


@dataclass
class Origin:
    """Where a frame came from, for messages: `cell(row, column)` describes a place in it."""

    source: str
    cell: Callable[[int, int], str]
    leave_out: str = "drop the column"
    decimal: str = "."
    decimal_option: str = ""


@dataclass
class Faults:
    """Gathers the first faulty cell of each column, so that one message can name them all."""

    frame: pd.DataFrame
    origin: Origin
    found: dict[int, str] = field(default_factory=dict)

    def add(self, column: int, error: CellError) -> None:
        cell = as_text(self.frame.iat[error.row, column]).strip()[:60]
        problem = str(error).format(cell=repr(cell))
        self.found[column] = f"{self.origin.cell(error.row, column)} holds {problem}"

    @contextmanager
    def of_column(self, column: int) -> Iterator[None]:
        try:
            yield
        except CellError as error:
            self.add(column, error)

    def check(self) -> None:
        faults, origin = [fault for _, fault in sorted(self.found.items())], self.origin
        if len(faults) == 1:
            raise InputError(f"In {origin.source}, {faults[0]}; or {origin.leave_out}.")
        if faults:
            listed = [f"({n}) At {fault}." for n, fault in enumerate(faults[:MAX_LISTED_FAULTS], 1)]
            if len(faults) > len(listed):
                listed.append(f"And {len(faults) - len(listed):,} more.")
            raise InputError(
                f"In {origin.source}, {len(faults):,} columns cannot be read. {' '.join(listed)} "
                f"To leave one out, {origin.leave_out}."
            )


def encode(encoding: Encoding, cells: pd.DataFrame, faults: Faults) -> Table:
    """The view's table. `cells` has the columns of `faults.frame`, under their fitted names."""
    if lacking := [column for column in encoding.columns if column not in cells]:
        warnings.warn(
            f"The model's columns {quoted(lacking)} are not in {faults.origin.source}. "
            "They count as missing values.",
            stacklevel=2,
        )
    if encoding.is_text:
        return encoding.steps[0](joined_text(cells, encoding.columns))
    blocks = [np.full((len(cells), len(step.features)), np.nan) for step in encoding.steps]
    for at, step in enumerate(encoding.steps):
        if (column := step.columns[0]) in cells:
            with faults.of_column(cells.columns.get_loc(column)):
                blocks[at] = step(cells[column])
    return np.hstack(blocks)


def joined_text(cells: pd.DataFrame, columns: list[str]) -> pd.Series:
    """Each row's text from these columns, such as a title and a body."""
    found = [cells[column] for column in columns if column in cells]
    if len(found) == 1:
        return found[0]
    rows = zip(*map(as_documents, found), strict=True)
    return pd.Series(["\n".join(filter(None, row)) for row in rows], dtype=object)


def precision(frame: Any) -> type:
    return np.float32 if set(frame.dtypes) == {np.dtype(np.float32)} else np.float64
