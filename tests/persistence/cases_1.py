"""The cases of format 1. `python -m tests.persistence.cases_1` recorded them with 92172b2.

The data is made up to be hard: a small change to any step moves some label or confidence.
"""

from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel

import viewfuse as vf
from tests.persistence.recorded import Release

N_FITTED, N_NEW, K = 90, 70, 4
SMALL_MVDALE = {"layers": (8, 5), "pretrain_iter": 20, "max_iter": 10}
# For each model file: the data that it was fitted on, its estimator and the parameters.
CASES = {
    **{
        f"viewfuse-{space}": ("features", "ViewFuse", {"spaces": [space]})
        for space in ("shared", "directional", "plain", "local")
    },
    "viewfuse-auto": ("features", "ViewFuse", {"n_clusters": "auto", "max_samples": 80}),
    "mvdale-nmf": ("features", "MVDALENMF", SMALL_MVDALE),
    "lre-lamvsc": ("features", "LRELAMVSC", {"error_threshold": 0.4, "temperature": np.inf}),
    "mvcge": ("features", "MVCGE", {}),
    "mvcge-dense": ("features", "MVCGE", {"solver": "dense"}),
    "mvcge-whitened": ("features", "MVCGE", {"whiten": 0.5}),
    "mvcge-kernels": ("kernels", "MVCGE", {"kernel": "precomputed", "max_samples": 80}),
    "mvcge-graphs": ("graphs", "MVCGE", {"kernel": "graph"}),
}


def make_data():
    """For each kind of data, its tables by name. The fitted rows come first."""
    rng = np.random.default_rng(0)
    n = N_FITTED + N_NEW
    truth = rng.integers(K, size=n)

    def overlapping(width):
        return 0.7 * rng.normal(size=(K, width))[truth] + rng.normal(size=(n, width))

    def some(share):
        return rng.random(n) < share

    levels, antibodies = overlapping(14), np.exp(1.5 * overlapping(8))
    levels[rng.random(levels.shape) < 0.05] = np.nan  # missing values
    levels[some(0.25)] = np.nan  # an absent view
    antibodies[some(0.2)] = 1  # placeholder rows
    rates = 0.01 + 0.3 * (np.arange(60) % K == truth[:, None])
    counts = rng.poisson(rates) * ~some(0.1)[:, None]
    sites = np.eye(K)[np.where(some(0.5), truth, rng.integers(K, size=n))]
    clinic = np.column_stack([sites, 50 + 5 * overlapping(2)])

    points = [overlapping(10), overlapping(6)]
    kernels = [rbf_kernel(table, table[:N_FITTED], gamma=0.03) for table in points]
    graphs = [kernel * (kernel >= np.sort(kernel)[:, [-8]]) for kernel in kernels]
    features = {"levels": levels, "antibodies": antibodies, "counts": counts, "clinic": clinic}
    return {
        "features": features,
        "kernels": {"first": kernels[0], "second": kernels[1]},
        "graphs": {"first": graphs[0], "second": graphs[1]},
    }


def as_views(tables):
    """Counts are sparse, and the clinic's first columns are the levels of a category."""
    clinic = [*(f"site={site}" for site in "abcd"), "age", "weight"]
    return vf.Views(
        {name: sparse.csr_array(t) if name == "counts" else t for name, t in tables.items()},
        features=[clinic if name == "clinic" else None for name in tables],
    )


def questions(tables):
    """The new samples whole, by their first view alone, and with columns to be matched."""
    views = as_views(tables)
    first = views.select(views.names[0])
    asked = {"whole": views, "one-view": first[first.present[:, 0]]}
    if "clinic" in tables:
        columns = [5, 4, 2, 1, 0]  # reordered, and one level is lacking
        names = [name.upper() if "=" not in name else name for name in views.features[3][columns]]
        asked["matched"] = vf.Views({"other": tables["clinic"][:, columns]}, features=[names])
    return asked


RELEASE = Release(Path(__file__).parent / "format_1", CASES, questions)


def record(folder):
    data, arrays = make_data(), {}
    for case, (kind, estimator, parameters) in CASES.items():
        fitted = {name: table[:N_FITTED] for name, table in data[kind].items()}
        new = {name: table[N_FITTED:].astype(np.float32) for name, table in data[kind].items()}
        model = getattr(vf, estimator)(**{"n_clusters": K} | parameters).fit(as_views(fitted))
        vf.save(model, folder / f"{case}.npz")
        arrays |= {f"data/{kind}/{name}": table for name, table in new.items()}
        for question, views in questions(new).items():
            outputs = model.assign(views)._asdict()
            arrays |= {f"{case}/{question}/{name}": output for name, output in outputs.items()}
        arrays[f"{case}/score"] = model.score(as_views(new))
        arrays[f"{case}/view_weights"] = model.view_weights_
    np.savez_compressed(folder / "recorded.npz", **arrays)


if __name__ == "__main__":
    record(RELEASE.folder)
