"""The cases of format 2. `python -m tests.persistence.cases_2` recorded them with 726f648.

The clusters overlap, so a small change to any step moves some label or confidence.
"""

import warnings
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel

import viewfuse as vf
from tests.persistence.cases_1 import SMALL_MVDALE, as_views
from tests.persistence.recorded import Release

N_FITTED, N_NEW, K = 90, 60, 4
N_STRANGERS = 6
KINDS = {
    "counts": "counts",
    "abundances": "abundances",
    "compositions": "compositions",
    "skewed": "skewed",
    "intensities": "intensities",
    "clinic": "mixed",
    "binary": "binary",
    "levels": "continuous",
    "components": "reduced",
}
# For each model file: the data that it was fitted on, its estimator and the parameters.
CASES = {
    **{
        f"viewfuse-{space}": ("features", "ViewFuse", {"spaces": [space]})
        for space in ("shared", "plain", "local", "whitened", "subspace")
    },
    "viewfuse-auto": ("features", "ViewFuse", {"n_clusters": "auto", "max_samples": 80}),
    "viewfuse-kinds": ("kinds", "ViewFuse", {"preparation": KINDS, "spaces": ["directional"]}),
    "viewfuse-batches": ("batches", "ViewFuse", {}),
    "viewfuse-tissue": ("tissue", "ViewFuse", {}),
    "viewfuse-network": ("network", "ViewFuse", {}),
    "viewfuse-rescaled": ("other-units", "ViewFuse", {"rescale": "always"}),
    "mvdale-nmf": ("features", "MVDALENMF", SMALL_MVDALE),
    "lre-lamvsc": ("features", "LRELAMVSC", {"error_threshold": 0.4}),
    "mvcge": ("features", "MVCGE", {}),
    "mvcge-dense": ("plain", "MVCGE", {"solver": "dense", "whiten": None}),
    "mvcge-kernels": ("kernels", "MVCGE", {"kernel": "precomputed", "max_samples": 80}),
    "mvcge-graphs": ("graphs", "MVCGE", {"kernel": "graph"}),
    "mvcge-network": ("network", "MVCGE", {"kernel": "graph"}),
    "snf": ("features", "SNF", {}),
    "coreg-spectral": ("plain", "CoRegSpectral", {}),
    "multi-nmf": ("features", "MultiNMF", {}),
}
CONTEXT = ("batch", "coordinates", "links")


def true_groups(rng):
    return rng.integers(K, size=N_FITTED + N_NEW)


def make_data():
    """For each kind of data, its arrays by name. The fitted rows come first."""
    rng = np.random.default_rng(0)
    n = N_FITTED + N_NEW
    truth = true_groups(rng)
    is_new = np.arange(n) >= N_FITTED

    def overlapping(width, separation=0.8):
        return separation * rng.normal(size=(K, width))[truth] + rng.normal(size=(n, width))

    def some(share):
        return rng.random(n) < share

    def counted(width, rate):
        depths = np.exp(0.6 * rng.normal(size=(n, 1)))
        return rng.poisson(rate * depths * np.exp(0.7 * overlapping(width))).astype(float)

    levels, antibodies = overlapping(10), np.exp(1.5 * overlapping(6))
    levels[rng.random(levels.shape) < 0.03] = np.nan  # missing values
    levels[rng.random(levels.shape) < 0.03] = -999  # codes
    levels[some(0.2)] = np.nan  # an absent view
    antibodies[some(0.2)] = 1  # placeholder rows
    rates = (0.005 + 0.3 * (np.arange(40) % K == truth[:, None])) * rng.gamma(4, 0.3, (n, 1))
    counts = rng.poisson(rates)
    sites = np.eye(K)[np.where(some(0.5), truth, rng.integers(K, size=n))]
    clinic = np.column_stack([sites, 50 + 5 * overlapping(1), np.exp(1.5 * overlapping(1))])
    compositions = counted(6, 50)
    compositions[rng.random(compositions.shape) < 0.03] = np.nan
    kinds = {
        "counts": counts,
        "abundances": counted(6, 1),
        "compositions": compositions,
        "skewed": np.exp(overlapping(4)) - 0.2,
        "intensities": np.abs(3 + overlapping(4)) - 0.5,
        "clinic": clinic,
        "binary": overlapping(4) > 0,
        "levels": overlapping(4),
        "components": overlapping(4) * [4, 3, 2, 1],
    }

    points = [overlapping(10), overlapping(6)]
    kernels = [rbf_kernel(table, table[:N_FITTED], gamma=0.03) for table in points]
    graphs = [kernel * (kernel >= np.sort(kernel)[:, [-8]]) for kernel in kernels]

    batch = rng.integers(2, size=n)
    batch[-N_NEW // 2 :] = 2  # the fit has not seen it
    shifted = [overlapping(8, 1.5) + 1.5 * rng.normal(size=(3, 8))[batch] for _ in range(2)]
    shifted[1][some(0.15)] = np.nan
    faint = [overlapping(20, 0.55), overlapping(8, 0.55)]
    faint[1][some(0.15)] = np.nan
    noisy = {"first": faint[0], "second": faint[1]}
    places = np.column_stack([truth // 2, truth % 2]) + 0.8 * rng.random((n, 2))
    links = rng.random((n, n)) < np.where(truth == truth[:, None], 0.4, 0.005)
    return {
        "features": {
            "levels": levels,
            "antibodies": antibodies,
            "counts": counts,
            "clinic": clinic,
        },
        "kinds": kinds,
        "plain": {"first": points[0], "second": points[1]},
        "kernels": {"first": kernels[0], "second": kernels[1]},
        "graphs": {"first": graphs[0], "second": graphs[1]},
        "batches": {"first": shifted[0], "second": shifted[1], "batch": batch},
        "tissue": noisy | {"coordinates": places},
        "network": noisy | {"links": links * rng.integers(1, 4, (n, n))},
        "other-units": {
            "first": np.where(is_new[:, None], 100 + 20 * points[0], points[0]),
            "second": points[1] * np.where(is_new[:, None], np.geomspace(0.1, 10, 6), 1),
        },
    }


def rows_of(arrays, rows):
    taken = {name: array[rows].astype(np.float32) for name, array in arrays.items()}
    return taken | ({"links": taken["links"][:, rows]} if "links" in taken else {})


def with_context(arrays):
    views = as_views({name: table for name, table in arrays.items() if name not in CONTEXT})
    return vf.Views(
        views.tables,
        names=views.names,
        features=views.features,
        batch=[f"plate {code:.0f}" for code in arrays["batch"]] if "batch" in arrays else None,
        coordinates=arrays.get("coordinates"),
        graphs=[sparse.csr_array(arrays["links"])] if "links" in arrays else None,
    )


def questions(arrays):
    """The new samples whole, and by their first view alone; then as their kind of data allows."""
    views, asked = with_context(arrays), {}
    if "batch" in arrays:
        asked["new-batch"] = views
        views = views[arrays["batch"] < 2]
    first = views.select(views.names[0])
    asked |= {"whole": views, "one-view": first[first.present[:, 0]]}
    if "antibodies" in arrays:
        columns = [5, 4, 2, 1, 0]  # reordered, and one level is lacking
        names = [name.upper() if "=" not in name else name for name in views.features[3][columns]]
        asked["matched"] = vf.Views({"other": arrays["clinic"][:, columns]}, features=[names])
        levels = arrays["levels"].copy()
        levels[:N_STRANGERS] = 12 * (np.arange(10) % 3 - 1)
        asked["strangers"] = with_context(arrays | {"levels": levels})
    return asked


RELEASE = Release(Path(__file__).parent / "format_2", CASES, questions)


def record(folder):
    data, arrays = make_data(), {}
    for case, (kind, estimator, parameters) in CASES.items():
        fitted, new = (rows_of(data[kind], rows) for rows in np.s_[:N_FITTED, N_FITTED:])
        model = getattr(vf, estimator)(**{"n_clusters": K} | parameters).fit(with_context(fitted))
        vf.save(model, folder / f"{case}.npz", overwrite=True)
        arrays |= {f"data/{kind}/{name}": table for name, table in new.items()}
        for question, views in questions(new).items():
            with warnings.catch_warnings():
                if model.rescale != "always":  # these samples must be taken as they are
                    warnings.filterwarnings("error", ".*on another scale")
                outputs = model.assign(views)._asdict()
            if outputs["confidence"].max() > 0.9999:  # on a centre, rounding picks the runner-up
                del outputs["second_labels"]
            if question == "strangers":  # what a far-off sample is labelled is no promise
                outputs = {name: outputs[name] for name in ("novel", "embedding")}
            arrays |= {f"{case}/{question}/{name}": output for name, output in outputs.items()}
        arrays[f"{case}/score"] = model.score(questions(new)["whole"])
        arrays[f"{case}/view_weights"] = model.view_weights_
    np.savez_compressed(folder / "recorded.npz", **arrays)


if __name__ == "__main__":
    record(RELEASE.folder)
