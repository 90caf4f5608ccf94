"""ViewFuse on the labelled sets: accuracy, ablation, robustness, choice of k, confidence."""

import csv
import warnings
from contextlib import ExitStack
from functools import partial
from itertools import chain
from unittest.mock import patch

import numpy as np
from sklearn.metrics import roc_auc_score

import viewfuse as vf
from benchmarks.common import (
    SEEDS,
    evaluate,
    fitting,
    load,
    parser,
    print_table,
    set_names,
    suite_names,
    timed,
)
from benchmarks.nulls import NULL_KINDS, null_set
from viewfuse.methods import METHODS

SHAPES = ("Tetra-100d", "Hepta-100d", "Chainlink-100d")
LARGE = ("ALOI-11025", "MNIST-70k-rc")


def groups(data):
    folders = "suite", "general", "omics", "cells", "tables", "series", "classic", "text"
    return {"suite": suite_names(data), "all": set_names(data, *folders)}


def with_means(sets, row_of):
    """A row for each set of these groups, then each group's means."""
    rows = {}
    for name in dict.fromkeys(chain(*sets.values())):
        rows[name] = row_of(name)
        yield name, *rows[name]
    for group, names in sets.items():
        yield f"**Mean, {group}**", *np.mean([rows[name] for name in names], axis=0)


def accuracy(data):
    best_peer = {}
    with (data / "peers.csv").open() as file:
        for run in csv.DictReader(file):
            best = max(best_peer.get(run["dataset"], 0.0), 100 * float(run["acc"] or 0))
            best_peer[run["dataset"]] = best

    def row(name):
        result = evaluate(fitting(vf.ViewFuse), data, name)
        scores = result["accuracy"], result["nmi"], result["ari"]
        return *scores, best_peer.get(name, np.nan), result["seconds"]

    rows = [*with_means(groups(data), row), *((name, *row(name)) for name in LARGE + SHAPES)]
    header = ["Data", "Accuracy", "NMI", "ARI", "Best peer, picked with labels", "Seconds"]
    print_table("Accuracy", header, ((*row[:-1], f"{row[-1]:.2f}") for row in rows))


def seeds(data):
    """Close candidates change places from seed to seed, so three seeds can flatter or slight."""

    def row(name):
        fit = fitting(vf.ViewFuse)
        runs = [evaluate(fit, data, name, [seed])["accuracy"] for seed in range(10)]
        return np.mean(runs), min(runs), max(runs), np.ptp(runs)

    rows = [*with_means(groups(data), row), *((name, *row(name)) for name in LARGE)]
    print_table("Ten seeds", ["Data", "Mean", "Lowest", "Highest", "Range"], rows)


def equal_view_weights(_, names):
    return np.full(len(names), 1 / len(names))


def ablation(data):
    """Each mechanism is switched off through its module."""
    method, reduction = "viewfuse.methods.default.estimator", "viewfuse.fitting.reduction"
    variants = {
        "Everything": {},
        "No column weights": {f"{reduction}.with_column_weights": lambda view, _: view},
        "Equal view weights": {"viewfuse.methods.base.given_weights": equal_view_weights},
        "No blurring of discrete columns": {f"{reduction}.rounding_noise": lambda *_: None},
        "Equal weights for the candidates": {f"{method}.SHARPNESS": 0},
        "No refinement": {f"{method}.N_REFINED": 0},
    }

    sets = groups(data)

    def row(label, changes):
        with ExitStack() as stack:
            for name, value in changes.items():
                stack.enter_context(patch(name, value))
            cluster = fitting(vf.ViewFuse)
            found = {n: evaluate(cluster, data, n, [0])["accuracy"] for n in sets["all"]}
        return label, np.mean([found[name] for name in sets["suite"]]), np.mean([*found.values()])

    header = ["Variant", "Suite", "All"]
    print_table("Ablation", header, (row(*variant) for variant in variants.items()))


def with_noise_view(views, k, seed):
    noise = np.random.default_rng(seed).normal(size=(len(views), 500))
    return vf.ViewFuse(k, random_state=seed).fit([*views.tables, noise]).labels_


def with_absent_views(views, k, seed):
    rng, present = np.random.default_rng(seed), views.present.copy()
    lacking = rng.permutation(len(views))[: round(0.3 * len(views))]
    present[lacking, rng.integers(len(views.names), size=len(lacking))] = False
    return vf.ViewFuse(k, random_state=seed).fit(vf.Views(views.tables, present=present)).labels_


def robustness(data):
    def row(name):
        views, truth = load(data, name, 0)
        order, fit = np.random.default_rng(1).permutation(len(views)), fitting(vf.ViewFuse)
        k = len(np.unique(truth))
        kept = np.mean(fit(views, k, 0)[order] == fit(views[order], k, 0))
        runs = (
            evaluate(cluster, data, name) for cluster in (fit, with_noise_view, with_absent_views)
        )
        return *(run["accuracy"] for run in runs), 100 * kept

    header = [
        "Data",
        "Accuracy",
        "With a noise view",
        "30% lack a view",
        "Labels kept on reordering",
    ]
    print_table("Robustness", header, with_means({"suite": suite_names(data)}, row))


def choice_of_k(data):
    def row(name):
        runs = []
        for seed in SEEDS:
            views, truth = load(data, name, seed)
            k = len(np.unique(truth))
            given, given_time = timed(vf.ViewFuse(k, random_state=seed).fit, views)
            auto, auto_time = timed(vf.ViewFuse(random_state=seed).fit, views)
            aris = (100 * vf.metrics.score(truth, model.labels_)["ari"] for model in (given, auto))
            best = max(
                100 * vf.metrics.score(truth, level)["ari"] for level in auto.level_labels_.T
            )
            has_structure = 100 * auto.k_choice_.has_structure
            runs.append((k, auto.n_clusters_, *aris, best, has_structure, auto_time / given_time))
        return np.mean(runs, axis=0)

    header = ["Data", "True k", "Chosen k", "ARI, true k", "ARI, chosen k", "ARI, best level"]
    header += ["Has structure", "Time, in fits"]
    rows = [*with_means(groups(data), row), *((name, *row(name)) for name in SHAPES)]
    print_table("Choice of k", header, rows)


def false_structure(_):
    def row(kind):
        found = [vf.ViewFuse().fit(null_set(kind, seed)).k_choice_ for seed in range(100, 124)]
        return [100 * np.mean([choice.has_structure for choice in found])]

    rows = with_means({"all": list(NULL_KINDS)}, row)
    print_table("Null sets that are said to have structure", ["Kind", "%"], rows)


def confidence(data):
    def aucs(name, seed):
        views, truth = load(data, name, seed)
        fit = vf.ViewFuse(len(np.unique(truth)), random_state=seed).fit
        model = fit(views)
        counts, classes, _ = vf.metrics.contingency(truth, model.labels_)
        is_right = classes[counts.argmax(axis=0)][model.labels_] == truth
        swapped, found = np.arange(len(views)) < len(views) // 10, []
        sources = np.r_[np.roll(np.flatnonzero(swapped), 1), np.flatnonzero(~swapped)]
        for v in range(len(views.names)):
            tables = [table[sources] if u == v else table for u, table in enumerate(views.tables)]
            found.append(roc_auc_score(swapped, fit(tables).disagreement_[:, v]))
        return roc_auc_score(is_right, model.confidence_), np.mean(found), min(found)

    rows = (
        (name, *(f"{auc:.3f}" for auc in np.mean([aucs(name, seed) for seed in SEEDS], axis=0)))
        for name in ("UCI", "BBCSport", "MSRC-v5")
    )
    header = ["Data", "Confidence", "Disagreement, mean over views", "Disagreement, worst view"]
    print_table("AUC of confidence and disagreement", header, rows)


def new_samples(data):
    def accuracies(estimator, seed):
        views, truth = load(data, "UCI", seed)
        model = estimator(10, random_state=seed).fit(views[:1600])
        counts, classes, _ = vf.metrics.contingency(truth[:1600], model.labels_)
        is_right = classes[counts.argmax(axis=0)][model.predict(views)] == truth
        return 100 * is_right[:1600].mean(), 100 * is_right[1600:].mean()

    rows = (
        (estimator.__name__, *np.mean(list(map(partial(accuracies, estimator), SEEDS)), axis=0))
        for estimator in METHODS.values()
    )
    print_table("UCI, fitted on 80%", ["Method", "Training samples", "New samples"], rows)


PARTS = {
    part.__name__: part
    for part in (
        *(accuracy, seeds, ablation, robustness),
        *(choice_of_k, false_structure, confidence, new_samples),
    )
}

if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--parts", choices=PARTS, nargs="+", default=PARTS)
    chosen = arguments.parse_args()
    warnings.simplefilter("ignore", vf.NoStructureWarning)
    for part in chosen.parts:
        PARTS[part](chosen.data)
