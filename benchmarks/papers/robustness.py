"""Damaged data: corrupted samples for LRE-LAMVSC, and a view of pure noise for every method."""

import math

import numpy as np
from sklearn.metrics import roc_auc_score

import viewfuse as vf
from benchmarks.common import SEEDS, load, print_table
from benchmarks.papers.inputs import dense
from viewfuse.data.sparsity import is_mostly_zero

CORRUPTED_SHARE = 0.3
NOISE_FEATURES = 500


def corrupted(table, rows, how, rng):
    """A copy whose `rows` are "exchanged" among themselves, or replaced by "noise"."""
    table = dense([table])[0]
    if how == "exchanged":
        table[rows] = table[np.roll(rows, 1)]
    elif is_mostly_zero(table):
        table[rows] = rng.permuted(table[rows], axis=1)
    else:
        table[rows] = rng.normal(table.mean(axis=0), 3 * table.std(axis=0), table[rows].shape)
    return table


def corruption(paper, data):
    """Only LRE-LAMVSC claims to withstand corrupted samples."""
    if paper.estimator is not vf.LRELAMVSC:
        return

    def run(name, how, seed):
        (views, truth), rng = load(data, name, seed), np.random.default_rng(seed)
        is_hit = rng.random(len(truth)) < CORRUPTED_SHARE
        tables = list(views.tables)
        tables[1] = corrupted(tables[1], np.flatnonzero(is_hit), how, rng)
        off, on = (
            vf.LRELAMVSC(len(np.unique(truth)), random_state=seed, **setting).fit(tables)
            for setting in ({"error_threshold": math.inf}, {})
        )
        sizes = np.linalg.norm(on.errors_[1], axis=1)
        alarms = sizes, on.corruption_[:, 1], np.nan_to_num(on.disagreement_[:, 1])
        accuracies = (vf.metrics.score(truth, model.labels_)["accuracy"] for model in (off, on))
        return [*accuracies, *(roc_auc_score(is_hit, alarm) for alarm in alarms)]

    print_table(
        f"{CORRUPTED_SHARE:.0%} of the second view's rows corrupted: mean of 3 seeds, in %",
        ["Data", "Rows", "Accuracy, E off", "E on", "AUC: errors_", "corruption_", "disagreement_"],
        (
            [name, how, *100 * np.mean([run(name, how, seed) for seed in SEEDS], axis=0)]
            for name in ("MSRC-v5", "BBCSport", "Reuters-1200", "UCI")
            for how in ("exchanged", "noise")
        ),
    )


def noise_view(paper, data):
    def row(name):
        views, truth = load(data, name, seed=0)
        noise = np.random.default_rng(0).normal(size=(len(truth), NOISE_FEATURES))
        clean, noisy = (
            paper.estimator(len(np.unique(truth))).fit(tables)
            for tables in (views, [*views.tables, noise])
        )
        scores = (100 * vf.metrics.score(truth, m.labels_)["accuracy"] for m in (clean, noisy))
        weights = noisy.view_weights_
        return [name, *scores, f"{weights[-1]:.3f}", f"{1 / len(weights):.3f}"]

    print_table(
        f"An added view of {NOISE_FEATURES} Gaussian noise features, one seed",
        ["Data", "Accuracy without", "With", "Its weight", "Equal share"],
        map(row, ("UCI", "BBCSport")),
    )
