"""Batches, new cohorts, tissues and networks: accuracy, harm from useless ones, and cost."""

import csv
import tracemalloc

import numpy as np

import viewfuse as vf
from benchmarks.common import evaluate, fitting, load, parser, print_table, set_names, timed
from benchmarks.default import with_means
from viewfuse.methods import MAIN_METHODS, METHODS

FOUR_METHODS = [METHODS[name] for name in MAIN_METHODS]


def with_context(change):
    """ViewFuse on views whose batch, coordinates and graphs `change(views, rng)` replaces."""

    def cluster(views, k, seed):
        context = change(views, np.random.default_rng(seed))
        changed = vf.Views(views.tables, present=views.present, **context)
        return vf.ViewFuse(k, random_state=seed).fit(changed).labels_

    return cluster


def scrambled(views, rng):
    order = rng.permutation(len(views))
    if views.graphs is None:
        return {"coordinates": views.coordinates[order]}
    return {"graphs": [graph[order][:, order] for graph in views.graphs]}


def field_peer(data, peer):
    with (data / "field-peers.csv").open() as file:
        runs = [run for run in csv.DictReader(file) if run["peer"] == peer]
    return {run["dataset"]: 100 * float(run["ari"]) for run in runs}


def _accuracy(data, folder, measure, variants, peer=None):
    variants = {"Without": with_context(lambda views, rng: {}), **variants}
    variants |= {method.__name__: fitting(method) for method in FOUR_METHODS}
    peers = {peer: field_peer(data, peer)} if peer else {}

    def row(name):
        ours = [evaluate(run, data, f"{folder}/{name}")[measure] for run in variants.values()]
        return [*ours, *(scores.get(name, np.nan) for scores in peers.values())]

    rows = with_means({folder: set_names(data, folder)}, row)
    print_table(f"{folder}: {measure}", ["Data", *variants, *peers], rows)


def batches(data):
    _accuracy(data, "batch", "ari", {}, "Harmony+Leiden, true k")


def tissue(data):
    scrambling = {"Shuffled": with_context(scrambled)}
    _accuracy(data, "spatial", "ari", scrambling, "BANKSY+Leiden, true k")


def networks(data):
    _accuracy(data, "networks", "accuracy", {"Shuffled": with_context(scrambled)})


def random_batch(data):
    drawn = with_context(lambda views, rng: {"batch": rng.integers(4, size=len(views))})

    def row(name):
        return [evaluate(run, data, name, [0])["ari"] for run in (fitting(vf.ViewFuse), drawn)]

    rows = with_means({"all": set_names(data, "omics", "cells")}, row)
    print_table("A batch drawn at random: ARI", ["Data", "Without", "With"], rows)


def novelty(data):
    def shares(name, unseen):
        views, truth = load(data, name, 0)
        is_new = (np.arange(len(views)) % 5 == 0) | (truth == unseen)
        novel = vf.ViewFuse(len(set(truth)) - 1).fit(views[~is_new]).assign(views[is_new]).novel
        is_unseen = truth[is_new] == unseen
        return 100 * novel[is_unseen].mean(), 100 * novel[~is_unseen].mean()

    def row(name):
        return np.mean([shares(name, unseen) for unseen in set(load(data, name, 0)[1])], axis=0)

    rows = with_means({"all": ["UCI", "Handwritten", "CITEseq-10X10k"]}, row)
    print_table("Marked as novel, in %", ["Data", "The unseen class", "New others"], rows)


def million_cells(_):
    tissue = vf.datasets.make_tissue(1_000_000, 7, 300)
    vf.ViewFuse(7).fit(tissue[:20_000])

    def row(label, views):
        model, seconds = timed(vf.ViewFuse(7).fit, views)
        tracemalloc.start()
        vf.ViewFuse(7).fit(views)
        memory = 1 + tracemalloc.get_traced_memory()[1] / tissue.tables[0].nbytes
        tracemalloc.stop()
        ari = 100 * vf.metrics.score(tissue.truth, model.labels_)["ari"]
        return label, seconds, f"{memory:.2f}", ari

    rows = (row(*each) for each in (("Without", vf.Views(tissue.tables)), ("With", tissue)))
    print_table("A million cells", ["Coordinates", "Seconds", "Memory, in inputs", "ARI"], rows)


PARTS = {
    part.__name__: part
    for part in (batches, random_batch, novelty, tissue, networks, million_cells)
}

if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--parts", choices=PARTS, nargs="+", default=PARTS)
    chosen = arguments.parse_args()
    for part in chosen.parts:
        PARTS[part](chosen.data)
