"""What each cluster is, in the data's own units and words."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from viewfuse._runtime.types import Array
from viewfuse.data import Views, as_views
from viewfuse.data.columns.dates import Unit
from viewfuse.data.labels import numbered
from viewfuse.explanation.descriptions import descriptions, typical_rows
from viewfuse.explanation.embeddings import embedding_columns
from viewfuse.explanation.key_words import KeyWord, key_words
from viewfuse.explanation.markers import markers
from viewfuse.explanation.own_units import is_share, meanings, written_apart
from viewfuse.fitting.parameters import view_settings, whole

MAX_COMPARED_COLUMNS = 300  # of a wider matrix, only the markers are compared
SUMMARY_TRAITS = 3
SUMMARY_WORDS = 6


class Trait(NamedTuple):
    """A column in which a cluster differs from all other samples.

    `inside` and `outside` are means. If `is_share`, they are the shares of the samples that have
    the `level`, or the value 1. A `unit` of "date" means days since 1970.
    """

    view: str
    column: str
    level: str | None
    unit: Unit | None
    is_share: bool
    inside: float
    outside: float
    effect_size: float

    def __str__(self) -> str:
        if self.is_share:
            name = self.column if self.level is None else f"{self.column}: {self.level}"
            return f"{name} in {abs(self.inside):.0%} against {abs(self.outside):.0%}"
        inside, outside = written_apart(self.inside, self.outside, self.unit)
        return f"{self.column} {inside} against {outside}"


class TypicalSample(NamedTuple):
    row: int
    id: str | None
    description: str


@dataclass(frozen=True)
class Profile:
    """One cluster. Its traits, key words and typical samples each come clearest first."""

    cluster: Any
    size: int
    share: float  # of the samples that have a cluster
    traits: tuple[Trait, ...]
    key_words: tuple[KeyWord, ...]
    typical: tuple[TypicalSample, ...]

    @property
    def highlights(self) -> list[str]:
        """The first key words, and the first traits. There may be none."""
        words = list(dict.fromkeys(each.word for each in self.key_words))[:SUMMARY_WORDS]
        return list(filter(None, [", ".join(words), *map(str, _leading(self.traits))]))

    @property
    def summary(self) -> str:
        return "; ".join(self.highlights) or "nothing that has a name stands out"

    def __str__(self) -> str:
        return f"{self.cluster} ({self.size:,}): {self.summary}"


def profiles(
    X: Any,
    labels: ArrayLike,
    *,
    top: int = 10,
    n_typical: int = 3,
    missing_values: Any = "auto",
    table: pd.DataFrame | None = None,
) -> list[Profile]:
    """Each cluster in the data's own units and words, against all other samples.

    Traits are chosen as markers are, but from the values as they were given. Key words have the
    highest log-likelihood ratio. Typical samples lie nearest to the cluster's mean.
    The dimensions of an embedding are never named.

    Parameters
    ----------
    X : Views, or any input of `fit`
    labels : (n_samples,) array
        Clusters of any type. Samples with the label -1 are left out.
    top : int, default 10
        The most traits, and the most key words of each text, for a cluster.
    n_typical : int, default 3
    missing_values : "auto", None, a number or list of them, or a dict by view
        Numbers that stand for a missing value, as for the estimators.
    table : DataFrame, optional
        The outcome of `viewfuse.markers`, if it is at hand.

    Returns
    -------
    list of Profile
        In the order of the labels. Each has `cluster`, `size`, `share`, a `summary` of one line,
        and the records `traits`, `key_words` and `typical`.

    Examples
    --------
    >>> plans = pd.DataFrame({"pays": [80, 84, 82, 27, 29, 28] * 5})
    >>> plans["line"] = ["fibre", "fibre", "copper", "copper", "copper", "copper"] * 5
    >>> profiles(plans, [0, 0, 0, 1, 1, 1] * 5)[0].summary
    'pays 82 against 28; line: fibre in 67% against 0%'
    """
    whole(1).check("top", top)
    whole(0).check("n_typical", n_typical)
    views = as_views(X)
    clusters, numbers = numbered(labels, len(views))
    if not len(clusters):
        return []
    traits: list[list[Trait]] = [[] for _ in clusters]
    words: list[list[KeyWord]] = [[] for _ in clusters]
    for view, settings in enumerate(view_settings(views.names, "auto", missing_values)):
        if (encoding := views.encodings[view]) is not None and encoding.counts_words:
            for own, found in zip(words, key_words(views, view, numbers, top), strict=True):
                own += found
        else:
            codes = {views.names[view]: settings.missing_values}
            columns = _compared_columns(views, view, numbers, codes, table)
            for cluster, trait in _traits(views, view, columns, numbers, codes):
                traits[cluster].append(trait)
    clearest = [_clearest(own, top) for own in traits]
    typical = _typical(views, numbers, clearest, n_typical)
    sizes = np.bincount(numbers[numbers >= 0]).tolist()
    return [
        Profile(
            name, sizes[at], sizes[at] / sum(sizes), clearest[at], tuple(words[at]), typical[at]
        )
        for at, name in enumerate(clusters.tolist())
    ]


def _compared_columns(
    views: Views, view: int, numbers: Array, codes: dict[str, Any], table: pd.DataFrame | None
) -> Array:
    """In a wide matrix the raw values mostly show each sample's total, which markers allow for."""
    readable, name = np.flatnonzero(~embedding_columns(views, view)), views.names[view]
    is_matrix = (encoding := views.encodings[view]) is None or encoding.has_only_numbers
    if len(readable) <= MAX_COMPARED_COLUMNS or not is_matrix:
        return readable
    if table is None:
        table = markers(views.select(name), numbers, missing_values=codes)
    return np.unique(table["column"][(table["view"] == name) & (table["direction"] == "up")])


def _traits(
    views: Views, view: int, columns: Array, numbers: Array, codes: dict[str, Any]
) -> Iterator[tuple[int, Trait]]:
    if not len(columns):
        return
    name, values = views.names[view], views.tables[view]
    values = values if len(columns) == values.shape[1] else values[:, columns]
    given = Views({name: values}, present=views.present[:, [view]])
    found = markers(
        given, numbers, top=len(columns), preparation="continuous", missing_values=codes
    )
    found["is_share"] = is_share(found["mean_in"], found["nonzero_in"])
    found["is_share"] &= is_share(found["mean_out"], found["nonzero_out"])
    meant = meanings(views, view, columns[found["column"]])
    for row, (column, level, unit) in zip(found.itertuples(), meant, strict=True):
        if level is None or row.effect_size > 0:  # a level that is rarer makes another commoner
            figures = row.is_share, row.mean_in, row.mean_out, row.effect_size
            yield row.cluster, Trait(name, column, level, unit, *figures)


def _clearest(traits: list[Trait], top: int) -> tuple[Trait, ...]:
    """A category is named once, by its clearest level."""
    by_column: dict[tuple[str, str], Trait] = {}
    for trait in sorted(traits, key=lambda trait: -round(abs(trait.effect_size), 4)):
        by_column.setdefault((trait.view, trait.column), trait)
    return tuple(by_column.values())[:top]


def _leading(traits: tuple[Trait, ...]) -> list[Trait]:
    """Columns often repeat one fact, as "No internet service" does. Its figures give it away."""
    by_figures: dict[tuple[str, ...], Trait] = {}
    for trait in traits:
        by_figures.setdefault((f"{trait.inside:.4g}", f"{trait.outside:.4g}"), trait)
    return list(by_figures.values())[:SUMMARY_TRAITS]


def _typical(
    views: Views, numbers: Array, traits: list[tuple[Trait, ...]], count: int
) -> list[tuple[TypicalSample, ...]]:
    if not count:
        return [() for _ in traits]
    by_cluster = typical_rows(views, numbers, count)
    rows = np.concatenate(by_cluster)
    columns = [[trait.column for trait in _leading(traits[cluster])] for cluster in numbers[rows]]
    lines = dict(zip(rows.tolist(), descriptions(views, rows, columns), strict=True))
    return [
        tuple(
            TypicalSample(row, None if views.ids is None else views.ids[row], lines[row])
            for row in own.tolist()
        )
        for own in by_cluster
    ]
