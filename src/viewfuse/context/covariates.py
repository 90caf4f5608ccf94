"""Remove nuisance covariates, such as purity, age or sex, by linear regression."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from viewfuse._linalg.products import project
from viewfuse._runtime.types import Array
from viewfuse.cluster.kmeans import group_means
from viewfuse.data import Views
from viewfuse.data.values import as_text, plain_spelling
from viewfuse.errors import InputError, quoted
from viewfuse.pipeline import PortableStep

MIN_ROWS_PER_TERM = 3  # with fewer, a regression takes the samples' own values away
_OPTION = "`adjust_for=` / `--adjust-for`"


@dataclass(frozen=True, eq=False)
class RegressCovariates(PortableStep):
    """x - design @ coefficients. The design has a column for each number, and for each level."""

    op = "regress_covariates/1"
    names: tuple[str, ...]
    levels: tuple[tuple[str, ...], ...]  # of each covariate; none for a number
    means: Array  # of the design's columns. A missing value counts as its mean.
    deviations: Array
    coefficients: Array

    def __call__(self, design: Array, scores: Array) -> Array:
        return scores - project(design, self.coefficients)

    def design(self, views: Views) -> Array:
        """The standardised design of any samples."""
        given = views.adjust_for or {}
        columns = {plain_spelling(name): name for name in given}
        if len(given.keys()) == len(self.names) == 1 and "covariate 1" in (*given, *self.names):
            columns = {plain_spelling(self.names[0]): next(iter(given))}
        if lacking := [name for name in self.names if plain_spelling(name) not in columns]:
            raise InputError(
                f"The model was adjusted for {quoted(lacking)}, which the new samples lack. "
                f"Give their values with {_OPTION}."
            )
        values = [given[columns[plain_spelling(name)]] for name in self.names]
        design = np.hstack(list(map(_terms, values, self.names, self.levels)))
        return np.nan_to_num((design - self.means) / self.deviations).astype(np.float32)


def fit_design(views: Views, rows: Array) -> RegressCovariates:
    """The step without its coefficients, from the covariates of these rows."""
    given = views.adjust_for or {}
    names = tuple(given)
    levels = tuple(_levels(given[name]) for name in names)
    if MIN_ROWS_PER_TERM * sum(max(len(own) - 1, 1) for own in levels) > len(rows):
        widest = max(zip(map(len, levels), names, strict=True))
        raise InputError(
            f"`adjust_for` has too many terms for {len(rows)} samples: {widest[1]!r} alone has "
            f"{max(widest[0], 1)}. Leave out IDs, and merge rare levels."
        )
    design = np.hstack(list(map(_terms, (given[name][rows] for name in names), names, levels)))
    is_known = ~np.isnan(design)
    counts = is_known.sum(axis=0).clip(1)
    means = np.nansum(design, axis=0) / counts
    deviations = np.sqrt(np.nansum((design - means) ** 2, axis=0) / counts)
    return RegressCovariates(
        names, levels, means, np.where(deviations > 0, deviations, np.inf), means
    )


def with_coefficients(
    step: RegressCovariates, design: Array, scores: Array, is_known: Array, batch: Array
) -> RegressCovariates:
    """From contrasts within batches, whose own effects are removed afterwards."""
    coefficients = np.zeros((design.shape[1], scores.shape[1]), np.float32)
    for columns, rows in _column_groups(is_known):
        contrasts = within_batches(design[rows], batch[rows])
        coefficients[:, columns] = np.linalg.lstsq(contrasts, scores[rows][:, columns], 1e-4)[0]
    return replace(step, coefficients=coefficients)


def within_batches(values: Array, batch: Array) -> Array:
    return np.asarray(values - group_means(values, batch, batch.max(initial=0) + 1)[batch])


def _column_groups(is_known: Array) -> list[tuple[Array, Array]]:
    """Runs of columns that the same rows know, with those rows."""
    starts = np.flatnonzero((is_known[:, 1:] != is_known[:, :-1]).any(axis=0)) + 1
    runs = np.split(np.arange(is_known.shape[1]), starts)
    return [(columns, is_known[:, columns[0]]) for columns in runs]


def _levels(values: Array) -> tuple[str, ...]:
    if values.dtype.kind == "f":
        return ()
    return tuple(sorted({value for value in values.tolist() if value is not None}))


def _terms(values: Any, name: str, levels: tuple[str, ...]) -> Array:
    """A column for a number, or one for each level. NaN where the value is missing."""
    if not levels:
        if values.dtype.kind != "f":
            raise InputError(f"`adjust_for` has text in {name!r}, where the model saw numbers.")
        return np.asarray(values[:, None])
    import pandas as pd

    codes, found = pd.factorize(values)
    numbers = {plain_spelling(level): number for number, level in enumerate(levels)}
    places = [numbers.get(plain_spelling(as_text(level)), -1) for level in found]
    if -1 in places:
        raise InputError(
            f"`adjust_for` has {found[places.index(-1)]!r} in {name!r}, and the model knows only "
            f"{quoted(levels)}. Use one of those, or leave the value empty."
        )
    indicators = np.vstack([np.eye(len(levels))[places], np.full(len(levels), np.nan)])
    return np.asarray(indicators[codes])
