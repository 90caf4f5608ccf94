"""Write a model's results into AnnData or MuData, where scanpy and muon look for them."""

import re
import warnings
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

from viewfuse._runtime.types import Array, Sparse
from viewfuse.data import Views, as_views
from viewfuse.data.annotated import is_anndata, is_mudata
from viewfuse.data.columns.parsing import texts
from viewfuse.data.join import positions, reordered
from viewfuse.errors import InputError, import_extra
from viewfuse.graph.knn_graph import knn_graph
from viewfuse.io.read import read_views
from viewfuse.io.request import Request
from viewfuse.io.singlecell.h5ad import copy_in_current_format, read_obs
from viewfuse.io.singlecell.tenx import is_10x, read_matrices
from viewfuse.model.model import Assignment

N_NEIGHBOURS = 15
CELLS_TO_COMPARE = 2000
MIN_CORRELATION = (
    0.25  # tuned: other cells give about 0, the same cells 1, renormalised ones 0.5 up
)


def annotate(
    data: Any,
    model: Any,
    key: str = "viewfuse",
    *,
    ids: ArrayLike | None = None,
    new: bool | None = None,
    **reading: Any,
) -> None:
    """Write a model's results for the fitted cells, or for new ones, into `data` in place.

    Writes `obs[key]` (the names), `obs[key + "_confidence"]`, `obsm["X_" + key]`,
    `obsp[key + "_connectivities"]`, `obsp[key + "_distances"]` and `uns[key]`. Each modality of a
    MuData gets its own cells' share. Several levels become `obs[key + "_level_K"]`.
    If any new cell is novel, `obs[key + "_novel"]` marks those.
    Give `neighbors_key=key` to scanpy's and muon's tools.

    Parameters
    ----------
    data : AnnData or MuData
    model : a fitted or loaded estimator
    key : str
    ids : (n_samples,) array of str, optional
        The IDs of the fitted samples, if they are not the rows of `data` in their order.
        Rows of `data` that were not fitted get missing values.
    new : bool, optional
        Whether the cells are to be assigned, as by `model.assign`. By default they are, unless
        they are the fitted cells in their order.
    **reading
        `layer`, `obsm` and other options of `read_views` that find the new cells' views.

    Returns
    -------
    None

    Examples
    --------
    >>> import anndata
    >>> from viewfuse import ViewFuse, datasets
    >>> cells = anndata.AnnData(datasets.make_views(90, 3).tables[0])
    >>> annotate(cells, ViewFuse(3).fit(cells[:60]))
    >>> list(cells.obs["viewfuse"].cat.categories)
    ['0', '1', '2']
    """
    if not (is_anndata(data) or is_mudata(data)):
        raise InputError(f"Results go into an AnnData or MuData, not a {type(data).__name__}.")
    if not key or "/" in key:
        raise InputError(f"The key {key!r} cannot be stored. Give a name without a slash.")
    if not hasattr(model, "view_weights_") or (new is False and not hasattr(model, "labels_")):
        raise InputError("The model has no labels. Fit it on this data first.")
    if new is None:
        new = not hasattr(model, "labels_") or (ids is None and _are_new(data, model, reading))
    if new:
        views = _assignable(data, reading)
        assigned, ids = model.assign(views), views.ids
    else:
        assigned = fitted_assignment(model)
    _fill(data, model, assigned, ids, key)


def fitted_assignment(model: Any) -> Assignment:
    """No fitted sample is novel."""
    special = {
        "novel": np.zeros(len(model.labels_), bool),
        "names": np.append(model.names_, [None])[model.labels_],
    }
    fields = {
        name: getattr(model, f"{name}_") for name in Assignment._fields if name not in special
    }
    return Assignment(**fields, **special)


def level_columns(model: Any, assigned: Assignment, prefix: str) -> dict[str, Array]:
    """The labels at each level, if there are several, named by their number of clusters."""
    columns = zip(model.levels_, assigned.level_labels.T, strict=True)
    return {f"{prefix}{k}": labels for k, labels in columns if len(model.levels_) > 1}


def annotated_names(source: str | PathLike[str] | None) -> list[str]:
    """The name of a source's annotated copy, if there is a source."""
    if source is None:
        return []
    if not can_annotate(Path(source)):
        raise InputError(f"{source} cannot be annotated. That takes h5ad, h5mu or 10x input.")
    import_extra("anndata", "singlecell")
    return ["annotated.h5mu" if Path(source).suffix.lower() == ".h5mu" else "annotated.h5ad"]


def can_annotate(path: Path) -> bool:
    return path.suffix.lower() in (".h5ad", ".h5mu") or is_10x(path)


def write_annotated_copy(
    source: str | PathLike[str], target: Path, model: Any, assigned: Assignment, ids: Array | None
) -> None:
    """Annotate a copy of an h5ad or h5mu file, without loading its matrices, or of 10x output."""
    key = "viewfuse"
    if is_10x(Path(source)):
        _write_10x(Path(source), target, ids)
    else:
        copy_in_current_format(Path(source), target)
    slots = ("obsm", "obsp", "uns")
    tables = {
        prefix.removesuffix(":"): SimpleNamespace(obs=obs, **{slot: {} for slot in slots})
        for prefix, obs in read_obs(target).items()
    }
    root = tables.pop("")
    root.mod = tables
    _fill(root, model, assigned, ids, key)
    write_elem = import_extra("anndata.io", "singlecell").write_elem
    with h5py.File(target, "r+") as file:
        for group, results in [(file, root), *((file["mod"][n], tables[n]) for n in tables)]:
            if key not in results.uns:
                continue
            for column in (
                key,
                f"{key}_confidence",
                *level_columns(model, assigned, f"{key}_level_"),
                *results.obs.columns.intersection([f"{key}_novel"]),
            ):
                write_elem(group["obs"], column, results.obs[column].values)
            group["obs"].attrs["column-order"] = list(results.obs.columns)
            for slot in slots:
                if slot not in group:
                    write_elem(group, slot, {})
                for name, value in getattr(results, slot).items():
                    write_elem(group[slot], name, value)


def _write_10x(source: Path, target: Path, ids: Array | None) -> None:
    """The counts of the cells that have results, as `scanpy.read_10x_h5` would hold them."""
    matrices = read_matrices(source, Request())
    barcodes = pd.unique(np.concatenate([matrix.barcodes for matrix in matrices]))
    cells = barcodes if ids is None else barcodes[positions(ids, barcodes) >= 0]
    tables = [reordered(matrix.table, positions(matrix.barcodes, cells)) for matrix in matrices]
    counts = sparse.csr_matrix(sparse.hstack(tables), dtype=np.float32)
    var = pd.concat([matrix.var for matrix in matrices])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Variable names are not unique")
        anndata = import_extra("anndata", "singlecell")
        anndata.AnnData(counts, pd.DataFrame(index=cells), var).write_h5ad(target)


def _assignable(data: Any, reading: dict[str, Any]) -> Views:
    return read_views(data, **reading) if reading else as_views(data)


def _are_new(data: Any, model: Any, reading: dict[str, Any]) -> bool:
    """Whether the cells differ from the fitted ones, even if they are as many.

    The fitted cells keep their places within their clusters, also in another layer or modality.
    """
    if data.n_obs != len(model.labels_):
        return True
    rows = np.arange(0, data.n_obs, data.n_obs // CELLS_TO_COMPARE + 1)
    try:
        with warnings.catch_warnings(action="ignore"):  # if they matter, `assign` gives them again
            views = _assignable(data, reading)
            found = positions(np.asarray(views.ids), texts(data.obs_names[rows]))
            rows, embedding = rows[found >= 0], model.transform(views[found[found >= 0]])
    except InputError:
        return False  # the model was fitted on other values of these cells, such as an `obsm`
    both = pd.DataFrame(np.hstack([np.asarray(embedding), np.asarray(model.embedding_[rows])]))
    residuals = (both - both.groupby(model.labels_[rows]).transform("mean")).to_numpy()
    ours, fitted = (half.ravel() for half in np.hsplit(residuals, 2))
    return bool(ours @ fitted < MIN_CORRELATION * np.linalg.norm(ours) * np.linalg.norm(fitted))


def _fill(data: Any, model: Any, assigned: Assignment, ids: ArrayLike | None, key: str) -> None:
    """Annotate anything with `obs`, `obsm`, `obsp` and `uns`, and the modalities in its `mod`."""
    cells = texts(data.obs.index)
    ids = cells if ids is None else texts(ids)
    rows = np.arange(len(cells)) if np.array_equal(ids, cells) else positions(ids, cells)
    if len(ids) != len(assigned.labels) or (rows < 0).all():
        raise InputError(
            f"The model's {len(assigned.labels)} samples are not the {len(cells)} observations of "
            "the data. Give the fitted samples' IDs as `ids=`, or assign the cells with `new=True`."
        )
    assigned = assigned._replace(embedding=np.asarray(assigned.embedding))
    graphs = knn_graph(assigned.embedding, N_NEIGHBOURS, model.seed_)._asdict()
    _fill_one(data, model, assigned, graphs, rows, key)
    sizes = {}
    for name, modality in getattr(data, "mod", {}).items():
        rows = positions(ids, texts(modality.obs.index))
        if (rows >= 0).any():
            _fill_one(modality, model, assigned, graphs, rows, key)
            sizes[name] = len(rows)
    if sizes:
        # muon looks for the embedding in the modalities. One will do, and -1 means all columns.
        largest = max(sizes, key=sizes.__getitem__)
        data.uns[key]["params"] |= {"use_rep": {largest: f"X_{key}"}, "n_pcs": {largest: -1}}


def _fill_one(
    data: Any, model: Any, assigned: Assignment, graphs: dict[str, Sparse], rows: Array, key: str
) -> None:
    """`rows` has, for each observation, its row in the results or -1."""
    # An earlier fit may have had other levels.
    for name in [c for c in data.obs if re.fullmatch(rf"{re.escape(key)}_level_\d+", str(c))]:
        del data.obs[name]
    levels = level_columns(model, assigned, f"{key}_level_")
    categories = [list(model.names_), *(list(map(str, range(k))) for k in model.levels_)]
    for (name, labels), own in zip(
        ({key: assigned.labels} | levels).items(), categories, strict=False
    ):
        data.obs[name] = pd.Categorical.from_codes(np.where(rows >= 0, labels[rows], -1), own)
    if assigned.novel is not None and (assigned.novel.any() or f"{key}_novel" in data.obs):
        data.obs[f"{key}_novel"] = assigned.novel[rows] & (rows >= 0)
    data.obs[f"{key}_confidence"] = reordered(assigned.confidence[:, None], rows)[:, 0].copy()
    data.obsm[f"X_{key}"] = reordered(assigned.embedding, rows).copy()
    for name, graph in graphs.items():
        by_column = reordered(sparse.csr_array(reordered(graph, rows).T), rows)
        data.obsp[f"{key}_{name}"] = sparse.csr_matrix(by_column.T)  # the type that scanpy expects
    data.uns[key] = {
        **{f"{name}_key": f"{key}_{name}" for name in graphs},
        "params": {
            **{name: _plain(value) for name, value in model.get_params().items()},
            "method": "adaptive",
            "metric": "euclidean",
            "n_neighbors": min(
                N_NEIGHBOURS + 1, len(assigned.labels)
            ),  # scanpy counts the cell too
            "use_rep": f"X_{key}",
        },
        "estimator": type(model).__name__,
        "n_clusters": int(model.n_clusters_),
        "levels": np.asarray(model.levels_),
        "view_names": list(model.view_names_),
        "view_weights": np.asarray(model.view_weights_, float),
    }


def _plain(value: Any) -> Any:
    """A parameter in a type that every version of anndata can write."""
    if isinstance(value, list | tuple | np.ndarray) and all(isinstance(v, Real) for v in value):
        return np.asarray(value)
    return value if isinstance(value, str | int | float | np.number) else repr(value)
