"""What a few answers gain, how far names transfer, and what teaching costs.

python -m benchmarks.teaching DATA [PART ...]
"""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
from scipy.io import loadmat

import viewfuse as vf
from benchmarks.common import parser, print_table, timed

PLAIN = "suite", "general", "omics", "cells", "tables", "series", "classic", "text"
ROUNDS = 3, 1, 1  # answers for each class
WRONG_SHARE = 0.1
N_BINS = 10


def named(classes):
    return np.char.add("class ", np.asarray(classes).astype(str)).astype(object)


def shuffled(path, batches=False):
    keywords = {"batch": "batch"} if batches else {}
    views = vf.read_views(path, variable="X", truth="y", **keywords)
    order = np.random.default_rng(0).permutation(len(views))
    views = views[order]
    classes, views.truth = np.unique(views.truth, return_inverse=True)[1], None
    return views, classes, order


def calibration_error(confidence, is_right):
    bins = np.minimum(confidence * N_BINS, N_BINS - 1).astype(int)
    return np.abs(np.bincount(bins, confidence - is_right)).sum() / len(bins)


def lessons(model, views, truth, said):
    """After each round: the accuracy and calibration on the other samples, and the suspects."""
    k, known = model.n_clusters_, np.full(len(views), None, object)
    for per_class in ROUNDS:
        if (count := min(per_class * k, len(views) // 3 - pd.notna(known).sum())) > 0:
            rows = model.ask(views, int(count))
            known[rows] = said[rows]
            model = model.teach(views, known)
        is_open = pd.isna(known)
        is_right = (model.names_[model.labels_] == truth)[is_open]
        is_suspect = np.isin(np.arange(len(views)), list(model.suspects_))
        yield {
            "accuracy": 100 * is_right.mean(),
            "error": calibration_error(model.confidence_[is_open], is_right),
            "right reported": 100 * pd.Series(is_suspect[~is_open & (said == truth)]).mean(),
            "wrong reported": 100 * pd.Series(is_suspect[~is_open & (said != truth)]).mean(),
        }


def answers(data):
    records, untaught = [], []
    for path in sorted(path for path in data.rglob("*.mat") if path.parent.name in PLAIN):
        views, classes, _ = shuffled(path)
        k, rng = classes.max() + 1, np.random.default_rng(len(classes))
        model = vf.ViewFuse(k).fit(views)
        untaught.append(100 * vf.metrics.score(classes, model.labels_)["accuracy"])
        for share in (0, WRONG_SHARE):
            slips = (rng.random(len(views)) < share) * rng.integers(1, k, len(views))
            found = lessons(model, views, named(classes), named((classes + slips) % k))
            for count, row in zip(np.cumsum(ROUNDS), found, strict=True):
                records.append(row | {"wrong": f"{share:.0%}", "answers": count})
    means = pd.DataFrame(records).groupby(["wrong", "answers"]).mean().reset_index()
    means["error"] = means["error"].map("{:.3f}".format)
    title = f"{len(untaught)} sets; without answers {np.mean(untaught):.1f}"
    print_table(title, list(means.columns), means.itertuples(index=False))


def transfer(data):
    rows = []
    for path in sorted(path for path in data.rglob("*.mat") if path.parent.name == "batch"):
        views, classes, order = shuffled(path, batches=True)
        batch = loadmat(path, variable_names=["batch"])["batch"].ravel()[order]
        truth, is_new = named(classes), batch == batch.max()
        reference = views[~is_new]
        taught = vf.ViewFuse().fit(reference).teach(reference, truth[~is_new])
        is_right = taught.assign(views[is_new]).names == truth[is_new]
        rows.append((path.stem, 100 * is_right[np.isin(truth[is_new], truth[~is_new])].mean()))
    mean = "Mean", np.mean([accuracy for _, accuracy in rows])
    print_table("Names for the last batch", ["Set", "Accuracy"], [*rows, mean])


def groupings(_):
    def accuracies(seed, k, strength):
        rng = np.random.default_rng(seed)
        both = rng.integers(k, size=(2, 600))
        tables = [
            scale * rng.normal(size=(k, 20))[groups] + rng.normal(size=(600, 20))
            for groups, scale in zip(both, (strength, 1), strict=True)
        ]
        model = vf.ViewFuse().fit(tables)
        for groups in both:
            rows = [row for group in range(k) for row in np.flatnonzero(groups == group)[:5]]
            taught = model.teach(tables, {row: named(groups)[row] for row in rows})
            yield 100 * np.mean(taught.names_[taught.labels_] == named(groups))

    rows = (
        (k, strength, *np.mean([list(accuracies(seed, k, strength)) for seed in range(10)], 0))
        for k in (2, 4)
        for strength in (1, 3)
    )
    print_table("Five random answers a class", ["Classes", "Strength", "First", "Second"], rows)


def speed(_):
    def one_round(model, views, known):
        return model.teach(views, known).ask(views, 10)

    def against_the_fit(n):
        views = vf.datasets.make_views(n, 10, (32, 64))
        model, fitting = timed(vf.ViewFuse(10).fit, views)
        known = {row: views.truth[row] for row in model.ask(views, 30)}
        teaching = timed(one_round, model, views, known)[1]
        return f"{n:,}", f"{fitting:.2f}", f"{teaching:.2f}", f"{teaching / fitting:.2f}"

    def all_answered(n):
        views = vf.datasets.make_views(n, 10, (32, 64))
        model = vf.ViewFuse(10).fit(views)
        tracemalloc.start()
        seconds = timed(model.teach, views, views.truth)[1]
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return f"{n:,}", seconds, peak >> 20

    against_the_fit(2000)  # compiles
    header = ["Samples", "Fit, s", "Teach and ask, s", "Ratio"]
    print_table("A round", header, map(against_the_fit, (2000, 1_000_000)))
    header = ["Answers", "Seconds", "Peak MB"]
    print_table("Every sample answered", header, map(all_answered, (25_000, 50_000, 100_000)))


PARTS = {part.__name__: part for part in (answers, transfer, groupings, speed)}

if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("parts", nargs="*", help=", ".join(PARTS))
    given = arguments.parse_args()
    warnings.simplefilter("ignore")
    for name in given.parts or PARTS:
        PARTS[name](given.data)
