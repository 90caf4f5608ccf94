"""The part of `explain` that compares the clusters with covariates and survival."""

import csv
from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from viewfuse._runtime.types import Array
from viewfuse.data import Views
from viewfuse.errors import InputError, quoted
from viewfuse.explanation.covariates import link_table, matched, tabulate
from viewfuse.explanation.endpoints import Clinical, choices, choose_outcome, sort_columns
from viewfuse.explanation.outcomes import Outcome, outcome_of_arrays
from viewfuse.explanation.survival import MAX_CLUSTERS, Survival, compare_survival

PRESENCE = "which views a sample has"


class ClinicalFindings(NamedTuple):
    values: pd.DataFrame | None  # the covariates, less those about survival
    links: pd.DataFrame | None
    crosstab: pd.DataFrame | None
    survival: Survival | None
    notes: list[str]


def compare_clinical(
    labels: Array, views: Views, covariates: Any, survival: Any, adjusters: Any, reference: Any
) -> ClinicalFindings:
    table = None if covariates is None else matched(covariates, views)
    clinical = sort_columns(pd.DataFrame(index=range(len(views))) if table is None else table)
    outcome, source = _given_outcome(survival, table, views)
    notes: list[str] = []
    if outcome is not None:
        ordinary = clinical.ordinary.drop(columns=list(outcome.columns), errors="ignore")
        clinical = clinical._replace(ordinary=ordinary)
    elif labels.max() < MAX_CLUSTERS:
        outcome, notes = _only_outcome(clinical)

    tested = None
    if outcome is not None:
        if isinstance(adjusters, str | list | tuple):
            adjusters = pick_columns(adjusters, [source, table])
        adjusters = None if adjusters is None else matched(adjusters, views)
        tested = outcome, compare_survival(labels, outcome, adjusters, reference)
    elif adjusters is not None or reference is not None:
        raise InputError(" ".join(["A Cox model needs a survival time and its event.", *notes]))

    notes += _circular(views, [*clinical.ordinary, *(outcome.columns if outcome else ())])
    links = link_table(labels, _with_presence(clinical, views, labels), tested)
    return ClinicalFindings(
        values=None if table is None else clinical.ordinary,
        links=links if len(links) else None,
        crosstab=None if table is None else tabulate(labels, clinical.ordinary),
        survival=None if tested is None else tested[1],
        notes=notes,
    )


def pick_columns(
    names: str | Sequence[str], tables: Sequence[pd.DataFrame | None]
) -> pd.DataFrame | None:
    """Each named column, from the first table that has it."""
    columns = {
        name: column.reset_index(drop=True)
        for table in reversed(tables)
        if table is not None
        for name, column in table.items()
    }
    names = [names] if isinstance(names, str) else names
    if absent := [name for name in names if name not in columns]:
        raise InputError(
            f"There is no column {absent[0]!r} to adjust survival for. "
            f"Choose from: {quoted(columns, 20)}."
        )
    return pd.DataFrame({name: columns[name] for name in names}) if names else None


def _given_outcome(
    given: Any, covariates: pd.DataFrame | None, views: Views
) -> tuple[Outcome | None, pd.DataFrame | None]:
    """With the table that it was read from, if that is not the covariates."""
    if given is None or isinstance(given, Outcome):
        return given, None
    if isinstance(given, str):
        if covariates is None:
            raise InputError(f"survival is {given!r}, which names columns. Give covariates too.")
        return choose_outcome(
            covariates, "The table of covariates", next(csv.reader([given]))
        ), None
    if isinstance(given, tuple | list):
        if len(given) != 2:
            raise InputError(f"survival has {len(given)} parts. Give the times and the events.")
        pair = matched(dict(zip(("time", "event"), given, strict=True)), views)
        return outcome_of_arrays(pair["time"], pair["event"]), None
    table = matched(given, views)
    return choose_outcome(table, "The survival table"), table


def _only_outcome(clinical: Clinical) -> tuple[Outcome | None, list[str]]:
    """No one asked for survival, so a doubt is a note and not an error."""
    if len(clinical.outcomes) == 1:
        return next(iter(clinical.outcomes.values())), []
    if clinical.outcomes:
        problem = "The covariates hold several survival endpoints, so none has curves."
        return None, [f"{problem} {choices(clinical)}"]
    reasons = list(clinical.unusable.values())
    return None, [f"Survival was not compared. {reason}" for reason in reasons[:1]]


def _with_presence(clinical: Clinical, views: Views, labels: Array) -> Clinical:
    if views.present[labels >= 0].all():
        return clinical
    patterns = pd.DataFrame(views.present).groupby(list(range(len(views.names)))).ngroup()
    ordinary = clinical.ordinary.assign(**{PRESENCE: pd.Categorical(patterns)})
    return clinical._replace(ordinary=ordinary)


def _circular(views: Views, columns: list[Any]) -> list[str]:
    """A category among the features has become `column=level`."""
    if not columns:
        return []
    features = {
        str(name).partition("=")[0] for own in views.features if own is not None for name in own
    }
    shared = [name for name in columns if name in features]
    note = (
        f"The views have features of the same names as these covariates: {quoted(shared)}. "
        "If they helped to form the clusters, their p-values mean nothing."
    )
    return [note] if shared else []
