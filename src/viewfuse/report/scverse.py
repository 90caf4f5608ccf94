"""Write a fitted model's results into AnnData or MuData, where scanpy and muon look for them."""

import shutil
from numbers import Real
from os import PathLike
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import h5py
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from viewfuse.data.annotated import is_anndata, is_mudata
from viewfuse.data.frames import texts
from viewfuse.data.join import positions, reordered
from viewfuse.errors import InputError, import_extra
from viewfuse.io.singlecell.h5ad import read_obs
from viewfuse.persistence.atomic import check_free, staged


def annotate(data: Any, model: Any, key: str = "viewfuse", *, ids: ArrayLike | None = None) -> None:
    """Write the results of a model that was fitted on `data` into it, in place.

    Writes `obs[key]` (categorical), `obs[key + "_confidence"]`, `obsm["X_" + key]`,
    `obsp[key + "_connectivities"]` and `uns[key]`, so that `scanpy.tl.umap(data,
    neighbors_key=key)` and `scanpy.pl.umap(data, color=key)` work.

    Parameters
    ----------
    data : AnnData or MuData
    model : a fitted estimator
    key : str
    ids : (n_samples,) array of str, optional
        The IDs of the fitted samples, if they are not the rows of `data` in their order.
        Rows of `data` that were not fitted get missing values.
    """
    if not (is_anndata(data) or is_mudata(data)):
        raise InputError(f"Results go into an AnnData or MuData, not a {type(data).__name__}.")
    _fill(data, model, key, ids)


def write_annotated_copy(
    source_path: str | PathLike[str],
    target_path: str | PathLike[str],
    model: Any,
    key: str = "viewfuse",
    *,
    ids: ArrayLike | None = None,
    overwrite: bool = False,
) -> None:
    """Copy an h5ad or h5mu file and `annotate` the copy, without loading its matrices.

    The copy appears whole or not at all, and replaces a file only with `overwrite=True`.
    """
    source, target = Path(source_path), Path(target_path)
    check_free(target, overwrite, inputs=[source])
    write_elem = import_extra("anndata.io", "singlecell").write_elem
    results = SimpleNamespace(obs=read_obs(source), obsm={}, obsp={}, uns={})
    _fill(results, model, key, ids)
    with staged(target, overwrite) as draft:
        shutil.copyfile(source, draft)
        with h5py.File(draft, "r+") as file:
            for column in (key, f"{key}_confidence"):
                write_elem(file["obs"], column, results.obs[column].values)
            file["obs"].attrs["column-order"] = list(results.obs.columns)
            for slot in ("obsm", "obsp", "uns"):
                if slot not in file:
                    write_elem(file, slot, {})
                for name, value in getattr(results, slot).items():
                    write_elem(file[slot], name, value)


def _fill(data: Any, model: Any, key: str, ids: ArrayLike | None) -> None:
    if not key or "/" in key:
        raise InputError(f"The key {key!r} cannot be stored. Give a name without a slash.")
    if not hasattr(model, "labels_"):
        raise InputError("The model has no labels. Fit it on this data first.")
    n = len(model.labels_)
    rows = np.arange(len(data.obs)) if ids is None else positions(texts(ids), texts(data.obs.index))
    if (len(rows) if ids is None else len(texts(ids))) != n or (rows < 0).all():
        raise InputError(
            f"The model's {n} samples are not the {len(rows)} observations of the data. "
            "Fit it on this data, or give the fitted samples' IDs as `ids=`."
        )
    graph = reordered(sparse.csr_array(model.neighbour_graph()), rows)
    graph = reordered(sparse.csr_array(graph.T), rows)  # it is symmetric
    codes = np.where(rows >= 0, model.labels_[rows], -1)
    data.obs[key] = pd.Categorical.from_codes(codes, list(map(str, range(model.n_clusters_))))
    data.obs[f"{key}_confidence"] = reordered(model.confidence_[:, None], rows)[:, 0].copy()
    data.obsm[f"X_{key}"] = reordered(model.embedding_, rows).copy()
    data.obsp[f"{key}_connectivities"] = sparse.csr_matrix(graph, copy=True)  # as scanpy expects
    data.uns[key] = {
        "connectivities_key": f"{key}_connectivities",
        "distances_key": f"{key}_distances",  # scanpy requires the name, but not the matrix
        "params": {
            **{name: _plain(value) for name, value in model.get_params().items()},
            "method": "umap",  # scanpy's UMAP warns about any other
            "use_rep": f"X_{key}",
        },
        "estimator": type(model).__name__,
        "n_clusters": int(model.n_clusters_),
        "view_names": list(model.view_names_),
        "view_weights": np.asarray(model.view_weights_, float),
    }


def _plain(value: Any) -> Any:
    """A parameter in a type that every version of anndata can write."""
    if isinstance(value, list | tuple | np.ndarray) and all(isinstance(v, Real) for v in value):
        return np.asarray(value)
    return value if isinstance(value, str | int | float | np.number) else repr(value)
