"""The steps from columns to features. A model saves them, and repeats them for new rows.

As with the steps of a pipeline, `op` and the fields are the model file's format.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from viewfuse._runtime.types import Array, Table
from viewfuse.data.columns import dates, sentences, words
from viewfuse.data.columns.parsing import (
    CellError,
    as_amounts,
    as_documents,
    as_levels,
    factorize,
)
from viewfuse.data.values import as_number, is_dressed_number, plain_spelling
from viewfuse.errors import InputError

MIN_PROBE_COSINE = 0.999  # another device or precision stays above it, and another model does not


@dataclass(frozen=True)
class ColumnStep:
    columns: tuple[str, ...]  # only text may come from several, which are joined

    op: ClassVar[str]

    @property
    def features(self) -> tuple[str, ...]:
        return self.columns

    def __call__(self, cells: pd.Series) -> Table:
        raise NotImplementedError


@dataclass(frozen=True)
class Number(ColumnStep):
    op = "number/1"

    def __call__(self, cells: pd.Series) -> Array:
        numbers = as_amounts(cells if cells.dtype.kind in "biuf" else cells.astype(object))
        if numbers is None:
            raise not_a_number(cells)
        if np.isinf(numbers).any():
            raise CellError(np.isinf(numbers), INFINITE)
        return numbers[:, None]


@dataclass(frozen=True)
class Time(ColumnStep):
    unit: dates.Unit
    day_first: bool

    op = "time/1"

    def __call__(self, cells: pd.Series) -> Array:
        day_first = dates.is_day_first(cells, otherwise=self.day_first)
        return dates.in_unit(cells, self.unit, day_first)[:, None]


@dataclass(frozen=True)
class OneHot(ColumnStep):
    """A level that is not listed has 0 throughout."""

    levels: tuple[str, ...]

    op = "one-hot/1"

    @property
    def features(self) -> tuple[str, ...]:
        return tuple(f"{self.columns[0]}={level}" for level in self.levels)

    def __call__(self, cells: pd.Series) -> Array:
        codes, found = pd.factorize(as_levels(cells))
        exact = {level: at for at, level in enumerate(self.levels)}
        respelled = {plain_spelling(level): at for level, at in exact.items()}
        places = [exact.get(level, respelled.get(plain_spelling(level), -1)) for level in found]
        block = (np.array([*places, -1])[codes, None] == np.arange(len(self.levels))).astype(float)
        block[codes < 0] = np.nan
        return block


@dataclass(frozen=True)
class WordCounts(ColumnStep):
    vocabulary: tuple[str, ...]

    op = "word-counts/1"

    @property
    def features(self) -> tuple[str, ...]:
        return self.vocabulary

    def __call__(self, cells: pd.Series) -> Table:
        return words.count_words(as_documents(cells), self.vocabulary)


@dataclass(frozen=True)
class SentenceEmbedding(ColumnStep):
    model: str = field(compare=False)  # a name on Hugging Face, or a folder
    probe: tuple[float, ...]  # its embedding of `sentences.PROBE`, by which it is known again

    op = "sentence-embedding/1"

    @classmethod
    def by(cls, model: str, columns: tuple[str, ...]) -> "SentenceEmbedding":
        model = sentences.located(model)
        return cls(columns, model, tuple(sentences.embed([sentences.PROBE], model)[0].tolist()))

    @property
    def features(self) -> tuple[str, ...]:
        return tuple(f"dimension {number}" for number in range(len(self.probe)))

    def __call__(self, cells: pd.Series) -> Array:
        probe = sentences.embed([sentences.PROBE], self.model)[0]
        if len(probe) != len(self.probe) or probe @ self.probe < MIN_PROBE_COSINE:
            raise InputError(
                f"{self.model!r} is not the embedding model that the clusters were fitted with. "
                "Give that one's folder in `embed=` / `--embed`, or fit again."
            )
        return sentences.embed(as_documents(cells), self.model)


TEXT_STEPS = WordCounts, SentenceEmbedding
INFINITE = "an infinite value. Replace it with a number, or mark it as missing"
_BY_OP = {step.op: step for step in (Number, Time, OneHot, *TEXT_STEPS)}


def step_from(description: Mapping[str, Any]) -> ColumnStep:
    fields = dict(description)
    if (op := fields.pop("op")) not in _BY_OP:
        raise InputError(
            f"The model has the step {op!r}, which this viewfuse does not know. Upgrade viewfuse."
        )
    return _BY_OP[op](**fields)


def not_a_number(cells: pd.Series, decimal: str = ".", decimal_option: str = "") -> CellError:
    """The error for the first word in a column of numbers."""
    codes, distinct = factorize(cells)
    is_word = np.array([*(as_number(cell, decimal) is None for cell in distinct), False])[codes]
    remedy = (
        f"Write plain numbers, with {decimal!r} as the decimal mark{decimal_option} "
        "and no units, brackets or thousands separators"
        if is_dressed_number(str(cells.iloc[is_word.argmax()]).strip())
        else "Correct it, or leave the cell empty to mark it as missing"
    )
    return CellError(is_word, f"{{cell}}, which is not a number. {remedy}")
