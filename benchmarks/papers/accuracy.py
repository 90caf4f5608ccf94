"""Scores beside the papers: defaults, ablations, printed algorithms, baselines and searches."""

import warnings
from functools import partial

import numpy as np

import viewfuse as vf
from benchmarks.common import evaluate, fitting, load, print_table
from benchmarks.papers.inputs import dense, prepared
from viewfuse.cluster.kmeans import kmeans
from viewfuse.cluster.spectral import spectral_labels
from viewfuse.selection.search import search


def tables(paper, data):
    figures, own = paper.published("comparison"), paper.own_figures()
    accuracies = figures.pivot_table("accuracy", "method", "data", sort=False)[own.index]
    print_table(
        "Accuracy that the paper reports, on its own data and tuned with labels",
        ["Method", *accuracies],
        accuracies.map("{:g}".format, na_action="ignore").fillna("").itertuples(),
    )

    def row(name):
        ours = evaluate(fitting(paper.estimator), data, name)
        pairs = (f"{ours[key]:.1f} ({own.loc[name, key]:g})" for key in paper.measures)
        return [name, *pairs, f"{ours['seconds']:.2f}"]

    title = "Our defaults, mean of 3 seeds (in brackets: the paper)"
    print_table(title, ["Data", *paper.measures, "Seconds"], map(row, own.index))


def ablations(paper, data):
    theirs = paper.published("ablation").set_index(["data", "method"]).accuracy

    def cell(name, variant):
        cluster = fitting(paper.estimator, **paper.ablations[variant])
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Eq. 30 has collapsed")
            ours = evaluate(cluster, data, name, seeds=[0])["accuracy"]
        return f"{ours:.1f} ({theirs[name, variant]:g})" if (name, variant) in theirs else ours

    print_table(
        "Ablations: accuracy, one seed (in brackets: the paper, where it has them)",
        ["Variant", *paper.ablation_sets],
        ([v, *(cell(name, v) for name in paper.ablation_sets)] for v in paper.ablations),
    )


def printed(paper, data):
    """The printed algorithms get our scaling, so that only the algorithm differs."""

    def cluster(setting, views, k, seed):
        tables = dense(prepared(views, paper.estimator, k))
        return paper.as_printed(tables, k, np.random.default_rng(seed), **setting)

    def row(name):
        runs = (partial(cluster, setting) for setting in paper.printed_settings[name])
        best = max(evaluate(run, data, name, seeds=[0])["accuracy"] for run in runs)
        ours = evaluate(fitting(paper.estimator), data, name, seeds=[0])["accuracy"]
        return [name, f"{paper.own_figures().accuracy[name]:g}", best, ours]

    title = "The algorithm as printed: accuracy, one seed"
    print_table(title, ["Data", "Paper", "As printed", "Ours"], map(row, paper.printed_settings))


def baselines(paper, data):
    def joined(cluster):
        def run(views, k, seed):
            points = np.hstack(dense(prepared(views, paper.estimator, k)))
            return cluster(points, k, np.random.default_rng(seed))

        return run

    def row(name):
        runs = joined(kmeans), joined(spectral_labels), fitting(paper.estimator)
        return [name, *(evaluate(run, data, name, seeds=[0])["accuracy"] for run in runs)]

    title = "Plain clustering of the same scaled views, side by side: accuracy, one seed"
    print_table(title, ["Data", "k-means", "Spectral", "Ours"], map(row, paper.printed_settings))


def tuning(paper, data):
    def row(name):
        views, truth = load(data, name, seed=0)
        estimator = paper.estimator(len(np.unique(truth)))
        grid = paper.grid(estimator.n_clusters)
        # The label-free score in this table never sees the truth, so one search serves for both.
        found = search(estimator, views, grid, truth=truth)
        label_free = found.table.accuracy[found.table.score.idxmax()]
        default = vf.metrics.score(truth, estimator.fit(views).labels_)["accuracy"]
        ours = [100 * float(value) for value in (default, label_free, found.table.accuracy[0])]
        defaults = estimator.get_params()
        changed = [f"{key}={v!r}" for key, v in found.best_params.items() if v != defaults[key]]
        return [name, f"{paper.own_figures().accuracy[name]:g}", *ours, ", ".join(changed)]

    header = ["Data", "Paper", "Default", "Label-free search", "Label-tuned", "Label-tuned setting"]
    print_table("Parameter search: accuracy, one seed", header, map(row, paper.tuning_sets))
