"""One clustering by one tool, in a process of its own: `python rivals.py TOOL FILE K SEED`.

The peers' interpreter runs this file, so it imports viewfuse only when viewfuse is the tool.
Peers run with their defaults, after the plain scaling named here, which is timed with them.
"""

import json
import pickle
import resource
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from scipy import sparse


def dense(table):
    return table.toarray() if sparse.issparse(table) else table


def standardised(tables):
    from sklearn.preprocessing import StandardScaler

    return [StandardScaler().fit_transform(dense(table)) for table in tables]


def unit_length(tables):
    """Rows of absent samples stay NaN."""
    tables = [dense(table).astype(float) for table in tables]
    return [t / np.maximum(np.linalg.norm(t, axis=1, keepdims=True), 1e-12) for t in tables]


def viewfuse(tables, k, seed, method="viewfuse", **parameters):
    from viewfuse.methods import METHODS

    return METHODS[method](k, random_state=seed, **parameters).fit_predict(tables)


def kmeans(tables, k, seed):
    from sklearn.cluster import KMeans
    from sklearn.preprocessing import StandardScaler

    joined = StandardScaler(copy=False).fit_transform(np.hstack(list(map(dense, tables))))
    return KMeans(k, random_state=seed).fit_predict(joined)


def spectral(tables, k, seed):
    from sklearn.cluster import SpectralClustering

    model = SpectralClustering(k, affinity="nearest_neighbors", random_state=seed)
    return model.fit_predict(np.hstack(unit_length(tables)))


def imml(name, tables, k, seed):
    import pandas as pd
    from imml import cluster

    frames = [pd.DataFrame(table) for table in unit_length(tables)]
    return getattr(cluster, name)(n_clusters=k, random_state=seed).fit_predict(frames)


def mvlearn(tables, k, seed):
    from mvlearn.cluster import MultiviewSpectralClustering

    model = MultiviewSpectralClustering(k, random_state=seed)
    return model.fit_predict([dense(table).astype(float) for table in tables])


def polyview(tables, k, seed):
    from polyview import MultiViewCoRegSpectralClustering

    return MultiViewCoRegSpectralClustering(k, random_state=seed).fit_predict(standardised(tables))


def snf2(tables, k, seed):
    from sklearn.cluster import spectral_clustering
    from snf2 import fuse, make_affinity

    fused = fuse([make_affinity(table) for table in standardised(tables)])
    return spectral_clustering(fused, n_clusters=k, random_state=seed)


OURS = {
    "ViewFuse": viewfuse,
    "MVDALENMF": lambda *task: viewfuse(*task, "mvdale-nmf"),
    "LRELAMVSC": lambda *task: viewfuse(*task, "lre-lamvsc"),
    "MVCGE": lambda *task: viewfuse(*task, "mvcge"),
    "SNF": lambda *task: viewfuse(*task, "snf"),
    "CoRegSpectral": lambda *task: viewfuse(*task, "coreg-spectral"),
    "MultiNMF": lambda *task: viewfuse(*task, "multi-nmf"),
    "SNF, scaled": lambda *task: viewfuse(*task, "snf", scaling="viewfuse"),
    "CoRegSpectral, scaled": lambda *task: viewfuse(*task, "coreg-spectral", scaling="viewfuse"),
    "CoRegSpectral, kNN": lambda *task: viewfuse(
        *task, "coreg-spectral", scaling="viewfuse", n_neighbors=20, regularisation=0.1
    ),
    "MultiNMF, scaled": lambda *task: viewfuse(*task, "multi-nmf", scaling="viewfuse"),
}
TOOLS = OURS | {
    "k-means": kmeans,
    "spectral": spectral,
    "NEMO": lambda *task: imml("NEMO", *task),
    "EEIMVC": lambda *task: imml("EEIMVC", *task),
    "mvlearn": mvlearn,
    "polyview": polyview,
    "snf2": snf2,
}


def peak_megabytes():
    """Linux hands `ru_maxrss` down from the parent process, but starts this figure afresh."""
    status = Path("/proc/self/status")
    if status.exists():
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    tool, path, k, seed = TOOLS[sys.argv[1]], Path(sys.argv[2]), *map(int, sys.argv[3:])
    # A small first run keeps imports, and the loading of compiled code, out of the time.
    rng, groups = np.random.default_rng(0), np.arange(150)[:, None] % 2
    counts = rng.poisson(0.04 + 0.04 * (np.arange(200) % 2 == groups)).astype(np.uint8)
    tool([rng.random((150, 8)) + groups, counts], 2, 0)
    with path.open("rb") as file:
        tables = pickle.load(file)
    start = time.perf_counter()
    labels = tool(tables, k, seed)
    result = {"seconds": time.perf_counter() - start, "megabytes": peak_megabytes()}
    np.save(path.with_name("labels.npy"), np.asarray(labels))
    path.with_name("result.json").write_text(json.dumps(result))
