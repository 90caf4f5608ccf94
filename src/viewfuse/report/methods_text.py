"""The paragraph for a paper's methods section, written from the fitted model."""

import platform
from collections.abc import Iterator
from importlib.metadata import version
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from viewfuse.cluster.n_clusters import KChoice
from viewfuse.data.columns.steps import OneHot, SentenceEmbedding, Time, WordCounts
from viewfuse.explanation.markers import MIN_EFFECT
from viewfuse.explanation.permutation import MAX_DRAWS, is_monte_carlo
from viewfuse.explanation.survival import Survival
from viewfuse.methods import METHODS, ViewFuse
from viewfuse.methods.base import MultiViewClustering
from viewfuse.report.findings import Findings
from viewfuse.report.wording import counted, listed, printable
from viewfuse.selection.entrants import own_parameters
from viewfuse.selection.search import Search
from viewfuse.selection.stability import MAX_REFIT_ROWS

_PACKAGES = ("viewfuse", "numpy", "scipy", "scikit-learn", "numba")
_NO_EFFECT = ("n_clusters", "device", "rescale", "random_state")  # or told in a sentence


def methods_text(fitted: MultiViewClustering | Search | Findings) -> str:
    """What was done, in standard terms and in enough detail to do it again.

    Parameters
    ----------
    fitted : a fitted estimator, or the outcome of `search` or of `explain`
        The outcome of `explain` adds the statistics that it computed.

    Returns
    -------
    str

    Examples
    --------
    >>> from viewfuse import ViewFuse, datasets
    >>> methods_text(ViewFuse(3).fit(datasets.make_views(90, 3)))[:48]
    '90 samples described by 3 views were grouped int'
    """
    findings = fitted if isinstance(fitted, Findings) else None
    search = fitted.search if isinstance(fitted, Findings) else fitted
    model = fitted.model if isinstance(fitted, Findings | Search) else fitted
    check_is_fitted(model)
    sentences = [
        *_preprocessing(model),
        *_context(model),
        *_clustering(model),
        *_edits(model),
        *([_tuning(search)] if isinstance(search, Search) else []),
        *(_statistics(findings) if findings else []),
    ]
    software = listed([f"{name} {number}" for name, number in versions().items()])
    return " ".join([*sentences, f"The software was {software}."])


def versions() -> dict[str, str]:
    return {name: version(name) for name in _PACKAGES} | {"python": platform.python_version()}


def _preprocessing(model: MultiViewClustering) -> Iterator[str]:
    is_loaded = not hasattr(model, "labels_")
    samples = "Samples" if is_loaded else counted(len(model.labels_), "sample")
    views, clusters = counted(len(model.view_names_), "view"), counted(model.n_clusters_, "cluster")
    yield f"{samples} described by {views} were grouped into {clusters}."
    yield from _encodings(model)
    for (name, description), width in zip(
        model.preparation_.items(), model.schema_.widths, strict=True
    ):
        kind, _, steps = description.partition(": ")
        view = f"The view {printable(name)} ({counted(width, 'feature')}, read as {kind})"
        yield f"{view} was prepared as follows: {steps}."
    yield "Any other missing value was replaced by its feature's mean (by 0 in sparse views)."
    if is_loaded:
        return
    if n_unassigned := (model.labels_ < 0).sum():
        yield f"No cluster was given to {counted(n_unassigned, 'sample')}."
    if n_lacking := np.isnan(model.disagreement_[model.labels_ >= 0]).any(axis=1).sum():
        yield f"For the {counted(n_lacking, 'sample')} without all views, " + (
            "the scores of an absent view were imputed from the others by ridge regression."
            if isinstance(model, ViewFuse) or model.method_name not in METHODS
            else "an absent view was imputed as the mean of the five nearest samples that have it."
        )


def _encodings(model: MultiViewClustering) -> Iterator[str]:
    fitted = model.schema_.choices().fitted
    steps = [(view, step) for view, each in fitted.items() if each for step in each.steps]
    if any(isinstance(step, OneHot) for _, step in steps):
        yield "Categories were one-hot encoded."
    if any(isinstance(step, Time) for _, step in steps):
        yield "Dates and times were taken as numbers."
    for view, step in steps:
        if isinstance(step, WordCounts):
            yield f"The view {printable(view)} counts words, without English stop words."
        if isinstance(step, SentenceEmbedding):
            yield f"The view {printable(view)} is a sentence embedding by {printable(step.model)}."


def _context(model: MultiViewClustering) -> Iterator[str]:
    if (regression := model.pipeline_.step_for("adjusted")) is not None:
        names = listed([printable(name) for name in regression.names])
        yield f"The linear effects of {names} were removed from the component scores."
    if (correction := model.correction_) is not None:
        choice = (
            "No correction, centring, and centring and scaling of each batch's component scores "
            "were compared by how well contrasts within the batches predicted the clusters"
        )
        applied = "no correction" if correction.name == "none" else correction.name
        yield f"{choice}, and {applied} was applied."
    elif model.batches_:  # a model of an earlier release
        yield f"The effects of {len(model.batches_)} batches were removed from the scores."
    if model.smoothing_steps_:
        n_neighbours = model.pipeline_.step_for("walk").n_neighbours
        graphs = [f"the graph of up to {n_neighbours} spatial neighbours"] * bool(n_neighbours)
        graphs += [f"given graph {number}" for number in range(len(model.graph_weights_))]
        pairs = zip(graphs, model.graph_weights_, strict=False)
        used = " and ".join(f"{graph} (weight {weight:.2f})" for graph, weight in pairs if weight)
        steps = counted(model.smoothing_steps_, "step")
        yield f"The scores were averaged over {steps} of a random walk on {used}."


def _clustering(model: MultiViewClustering) -> Iterator[str]:
    yield f"Clustering used {type(model).__name__}, which is {model.algorithm}."
    if len(model.view_names_) > 1:
        pairs = zip(model.view_names_, model.view_weights_, strict=True)
        weights = ", ".join(f"{printable(name)} {weight:.2f}" for name, weight in pairs)
        yield f"The view weights were: {weights}."
    knows_sample = hasattr(model, "sample_indices_") and not _is_taught(model)
    if knows_sample and len(model.sample_indices_) < len(model.labels_):
        yield (
            f"The model was learned from {len(model.sample_indices_):,} randomly drawn samples, "
            "and the others were assigned by a vote of their nearest neighbours."
        )
    yield _number_of_clusters(model.k_choice_)
    yield from _structure(model)
    if len(model.levels_) > 1:
        levels = listed(list(model.levels_))
        yield f"Nested levels of {levels} clusters were cut from an agglomerative tree."
    settings = {name: v for name, v in own_parameters(model).items() if name not in _NO_EFFECT}
    exceptions = f", except for {_assignments(settings)}" if settings else ""
    yield f"The random seed was {model.seed_}, and parameters had their default values{exceptions}."


def _is_taught(model: MultiViewClustering) -> bool:
    return any(edit.action == "taught" for edit in model.model_.edits)


def _edits(model: MultiViewClustering) -> Iterator[str]:
    if not (edits := model.model_.edits):
        return
    yield f"This gave {counted(edits[0].n_before, 'cluster')}."
    for action, run in groupby(edits, lambda edit: edit.action):
        series = list(run)
        before, last = series[0].n_before, series[-1]
        after = counted(last.n_after, "cluster")
        if action == "taught":
            yield (
                f"Labels for {counted(last.n_answers, 'sample')} were then extended to the others "
                "by Gaussian process regression of the class indicators, with kernels on the "
                "component scores, their kNN graph and the clusters. The weights of the kernels, "
                "and of the views where the labels called for it, were set by marginal likelihood, "
                f"and probabilities were calibrated by temperature scaling. This gave {after}."
            )
        elif action == "renamed" and before != last.n_after:
            yield f"Clusters with one name were merged, which left {after}."
        elif action == "split":
            yield f"Clustering within single clusters divided the {before} into {after}."
        elif action == "cut":
            yield f"The hierarchy was cut into {after}."
        elif action == "numbered":
            yield "The clusters were matched to those of an earlier model by the Hungarian method."
    if names := [f'"{name}"' for name in model.model_.names if name]:
        yield f"The names given were {listed(names)}."


def _number_of_clusters(choice: KChoice | None) -> str:
    if choice is None:
        return "The number of clusters was set beforehand."
    tried = f"{min(choice.candidates)} to {max(choice.candidates)}"
    criterion = "the separation of the clusters in kNN graphs and their predictability"
    return f"The number of clusters was chosen from {tried} by {criterion}."


def _structure(model: MultiViewClustering) -> Iterator[str]:
    if model.has_structure_ is None:  # an earlier release ran no test with k given
        return
    # An earlier release may have reached its verdict in another way.
    is_recent = model.k_choice_ is None or model.k_choice_.n_contrasts is not None
    test = "A Monte Carlo test of the k-means cluster index against a unimodal null"
    evidence = "evidence" if model.has_structure_ else "no evidence"
    yield f"{test if is_recent else 'The data'} showed {evidence} of distinct groups."


def _tuning(search: Search) -> str:
    criterion = "a label-free validity index"
    if search.used_labels:
        criterion = f"{search.chosen_by} against the known labels"
    names = listed(list(search.best_params))
    return (
        f"The parameters {names} were chosen among {len(search.settings)} settings by {criterion}."
    )


def _statistics(findings: Findings) -> Iterator[str]:
    were_used = _is_taught(findings.model) or (findings.search and findings.search.used_labels)
    if findings.scores and not were_used:
        yield "Known labels were used only for scoring."
    adjusted = ", after regressing out the batch" if findings.batches else ""
    yield (
        "Features were ranked as markers of a cluster by Cohen's d against all other samples"
        f"{adjusted}, and kept if |d| was at least {MIN_EFFECT} and passed a Bonferroni-corrected "
        "t-test, used only as a filter."
    )
    if findings.resampling is not None:
        is_capped = 0.8 * len(findings.views) > MAX_REFIT_ROWS
        drawn = f"{MAX_REFIT_ROWS:,}" if is_capped else "80%"
        yield f"Stability was the mean Jaccard index over ten refits on {drawn} of the samples."
    if findings.covariates is not None:
        yield from _covariate_tests(findings.covariates.dropna(subset="test"))
    if findings.survival is not None:
        yield from _survival(findings.survival)
    tests = [] if findings.covariates is None else list(findings.covariates["test"])
    tests += [] if findings.survival is None else [findings.survival.test]
    if any(map(is_monte_carlo, tests)):
        yield (
            f"Permutation and Monte Carlo p-values were from up to {MAX_DRAWS:,} draws with "
            "sequential stopping (Besag and Clifford, 1991), which limits how small they can be."
        )


def _covariate_tests(tested: pd.DataFrame) -> Iterator[str]:
    uses = [
        f"the {test} test for {listed(list(rows['covariate']), 80)}"
        for test, rows in tested.groupby("test", sort=False)
    ]
    if uses:
        yield f"Association with the clusters was assessed by {'; '.join(uses)}."
    if len(tested) > 1:
        yield f"These {len(tested)} p-values were adjusted by the Benjamini-Hochberg method."


def _survival(found: Survival) -> Iterator[str]:
    excluded = ""
    if found.n_left_out:
        excluded = f", after excluding {found.n_left_out:,} without a usable time or event"
    yield (
        f"Survival (time: {printable(found.time)}; event: {printable(found.event)}) was estimated "
        f"by the Kaplan-Meier method in {counted(found.table['size'].sum(), 'sample')}{excluded}, "
        "with pointwise 95% confidence intervals on the log-log scale."
    )
    if found.test is not None:
        yield f"The clusters' curves were compared by the {found.test} test."
    if found.ratio_test is not None:
        yield (
            f"Hazard ratios against cluster {found.reference} were estimated by a Cox model with "
            f"Efron's handling of ties, with Wald 95% intervals and {found.ratio_test} tests that "
            "were not corrected for multiple comparisons."
        )
    if (adjusted := found.adjusted) is not None:
        tests = (
            f", with {adjusted.ratio_test} tests of single terms and a likelihood-ratio test of "
            "the clusters as a whole"
        )
        yield (
            f"In the {counted(adjusted.n_samples, 'complete case')}, a multivariable Cox model "
            f"adjusted for {listed(adjusted.covariates)}"
            f"{'' if np.isnan(adjusted.p_value) else tests}."
        )
    if "likelihood-ratio" in (found.ratio_test, adjusted and adjusted.ratio_test):
        yield "With small groups, likelihood-ratio statistics were referred to an F distribution."


def _assignments(settings: dict[str, Any]) -> str:
    return ", ".join(f"{name}={printable(repr(value), 300)}" for name, value in settings.items())
