"""Methods beside the plain baselines, on the same samples."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone

from viewfuse import metrics
from viewfuse._runtime.threads import claim_cores
from viewfuse._runtime.types import Array
from viewfuse.cluster.kmeans import kmeans
from viewfuse.cluster.spectral import spectral_labels
from viewfuse.data import Views, as_views
from viewfuse.data.sampling import random_rows
from viewfuse.errors import InputError
from viewfuse.fitting.parameters import one_of, whole
from viewfuse.methods import MAIN_METHODS
from viewfuse.methods.base import MultiViewClustering
from viewfuse.methods.default.estimator import ViewFuse
from viewfuse.preprocess.kinds import spec_of
from viewfuse.preprocess.pca import pc_scores
from viewfuse.progress import log
from viewfuse.selection.entrants import configured, input_for, named_estimators

BASELINES = ("single view", "k-means", "spectral")
COMMON_SETTINGS = (
    "k_range",
    "preparation",
    "missing_values",
    "placeholders",
    "duplicates",
    "device",
    "random_state",
)
UNLABELLED = -1


@dataclass(frozen=True)
class Comparison:
    """The outcome of `compare`.

    Attributes
    ----------
    table : DataFrame, one row for each method
        "seconds"; the label-free "score"; "agreement", the mean ARI with the other rows; and
        with a truth the six measures.
    agreement : DataFrame
        The ARI of each pair of methods.
    labels : DataFrame, one column for each method
        Indexed by the compared rows of the data. A single view gives -1 to samples that lack it.
    n_clusters : int
    failures : dict
        Why a method is missing from the table.
    """

    table: pd.DataFrame
    agreement: pd.DataFrame
    labels: pd.DataFrame
    n_clusters: int
    failures: dict[str, str]


def compare(
    X: Any,
    n_clusters: int | str = "auto",
    *,
    truth: ArrayLike | None = None,
    methods: Sequence[Any] | Mapping[str, Any] = (*MAIN_METHODS, *BASELINES),
    max_samples: int = 20_000,
    **settings: Any,
) -> Comparison:
    """Run several methods, all with the same number of clusters.

    Parameters
    ----------
    X : Views, or any input of `fit`
    n_clusters : int or "auto", default "auto"
        With "auto", `ViewFuse` chooses the number for all.
    truth : (n_samples,) array, optional
        For scoring only. By default the truth that `X` holds, if any.
    methods : list, or dict by label
        Estimators, also configured ones as for `benchmark`, or names: those of `--method`;
        "k-means" and "spectral" on the joined views; "single view", the view on which `ViewFuse`
        alone has the best label-free score; and "each view", which lists them all. By default
        `ViewFuse`, the three published methods, "single view", "k-means" and "spectral".
    max_samples : int
        Larger data is compared on this many random rows.
    **settings
        `k_range`, `preparation`, `missing_values`, `placeholders`, `duplicates`, `device` and
        `random_state`, for every method that has not set its own.

    Returns
    -------
    Comparison
        Its `table` has a row for each method; also `agreement`, `labels` and `failures`.

    Examples
    --------
    >>> from viewfuse import datasets
    >>> found = compare(datasets.make_views(150, 3), 3, methods=["viewfuse", "k-means"])
    >>> found.table["accuracy"].round(1).to_dict()
    {'viewfuse': 1.0, 'k-means': 1.0}
    """
    entrants = named_estimators(methods, (*BASELINES, "each view"))
    whole(2).check("max_samples", max_samples)
    for name in settings:
        one_of(*COMMON_SETTINGS).check("A setting", name)
    views = as_views(X)
    truth = views.truth if truth is None else np.asarray(truth)
    if truth is not None:
        metrics.contingency(truth, np.zeros(len(views)))  # refuse before the fits
    rows = np.sort(random_rows(views, max_samples))
    views = views.in_memory(rows)

    # This fit also loads the compiled code, which no method should be charged for.
    reference = ViewFuse(n_clusters, **settings).fit(views)
    settings |= {"n_clusters": reference.n_clusters_, "random_state": reference.seed_}
    runs: dict[str, Callable[[], Array]] = {}
    alone = {f"{name} alone": partial(_alone, reference, views, name) for name in views.names}
    for label, entrant in entrants.items():
        if not isinstance(entrant, str):
            runs[label] = partial(
                configured(entrant, settings).fit_predict, input_for(entrant, views)
            )
        elif entrant in ("k-means", "spectral"):
            runs[label] = partial(_joined, reference, views, entrant)
        else:
            runs |= alone

    labels, table, failures = _run(runs, reference._scorer(views))
    if "each view" not in entrants.values() and len(tried := table.index.intersection(list(alone))):
        others = tried.drop(table.loc[tried, "score"].idxmax())
        labels, table = labels.drop(columns=others), table.drop(index=others)
    agreement = _agreement(labels)
    table["agreement"] = agreement.mask(np.eye(len(agreement), dtype=bool)).mean()
    if truth is not None and metrics.is_known(truth[rows]).any():
        scores = [metrics.score(truth[rows], labels[name]) for name in labels]
        table = table.join(pd.DataFrame(scores, table.index))
    return Comparison(table, agreement, labels.set_axis(rows), reference.n_clusters_, failures)


def _run(
    runs: dict[str, Callable[[], Array]], score: Callable[[Array], float]
) -> tuple[pd.DataFrame, pd.DataFrame, dict[str, str]]:
    labels = {}
    rows = []
    failures = {}
    for name, run in runs.items():
        log.info("Comparing: %s", name)
        start = perf_counter()
        try:
            labels[name] = run()
        except InputError as error:
            failures[name] = str(error)
        else:
            rows.append((name, perf_counter() - start, score(labels[name])))
    table = pd.DataFrame(rows, columns=["method", "seconds", "score"]).set_index("method")
    return pd.DataFrame(labels), table, failures


def _alone(reference: MultiViewClustering, views: Views, name: str) -> Array:
    view = views.names.index(name)
    own = reference._fitted_settings()[view]
    single = clone(reference).set_params(
        n_clusters=reference.n_clusters_,
        random_state=reference.seed_,
        preparation=own.kind,
        missing_values=own.missing_values,
        placeholders=own.placeholders,
    )
    has = views.present[:, view]
    labels = np.full(len(views), UNLABELLED)
    labels[has] = single.fit_predict(views.select(name)[has])
    return labels


def _joined(reference: MultiViewClustering, views: Views, algorithm: str) -> Array:
    """Each view gets the same variance, and a sample that lacks a view gets its mean."""
    rng = np.random.default_rng(reference.seed_)
    order = random_rows(views, len(views), reference.seed_)
    parts = []
    with claim_cores():
        for view, own in enumerate(reference._fitted_settings()):
            has = views.present[order, view]
            table = views.tables[view][order[has]]
            profile = spec_of(table, own.kind, own.missing_values)
            known = pc_scores(table, views.names[view], profile)
            parts.append(np.zeros((len(views), known.shape[1]), np.float32))
            parts[-1][has] = known
        cluster = kmeans if algorithm == "k-means" else spectral_labels
        return cluster(np.hstack(parts), reference.n_clusters_, rng)[np.argsort(order)]


def _agreement(labels: pd.DataFrame) -> pd.DataFrame:
    agreement = pd.DataFrame(1.0, labels.columns, labels.columns)
    for one, other in combinations(labels, 2):
        ari = metrics.score(labels[one], labels[other])["ari"]
        agreement.loc[one, other] = agreement.loc[other, one] = ari
    return agreement
