"""Checks on what samples carry beside their features: batches, covariates, places, links."""

from typing import Any

import numpy as np
from scipy import sparse

from viewfuse._runtime.types import Array, Sparse
from viewfuse.data.checks import sample_name
from viewfuse.data.values import as_text
from viewfuse.errors import InputError

NO_BATCH = "(none given)"


def as_batch(batch: Any, n_samples: int) -> Array:
    # In a plain list, NumPy would turn a NaN beside text into the batch "nan".
    labels = np.asarray(batch, object if isinstance(batch, list) else None)
    if labels.ndim not in (1, 2) or len(labels) != n_samples:
        raise InputError(
            f"`batch` has shape {labels.shape}. Give a label, or a row of labels, for each of the "
            f"{n_samples} samples."
        )
    return labels


def batch_codes(
    batch: Array | None, ids: Array | None, n_samples: int
) -> tuple[tuple[str, ...], Array]:
    """The batches' names, sorted, and each sample's number among them. Columns combine."""
    if batch is None:
        return (NO_BATCH,), np.zeros(n_samples, np.int32)
    import pandas as pd

    names, codes = [""], np.zeros(n_samples, np.int64)
    for column in batch.reshape(n_samples, -1).T:
        levels, labels = pd.factorize(column)
        texts = [as_text(label).strip() for label in labels.tolist()]
        is_missing = np.array([not text for text in texts] + [True])[levels]
        if is_missing.any():
            raise InputError(
                f"`batch` has no label for {sample_name(ids, int(is_missing.argmax()))} "
                f"({is_missing.sum()} such samples in all). Give each one, such as 'other'."
            )
        pairs, codes = np.unique(codes * len(texts) + levels, return_inverse=True)
        names = [f"{names[pair // len(texts)]}/{texts[pair % len(texts)]}" for pair in pairs]
    unique, numbers = np.unique([name[1:] for name in names], return_inverse=True)
    return tuple(unique.tolist()), numbers.astype(np.int32)[codes]


def as_covariates(covariates: Any, n_samples: int, ids: Array | None) -> dict[str, Array] | None:
    """Each column as floats with NaN, or as text with None."""
    import pandas as pd

    from viewfuse.data.columns.parsing import as_levels, only_counts, texts
    from viewfuse.data.interchange import as_pandas

    remedy = f"Give a value, or a row of values, for each of the {n_samples} samples."
    try:
        frame = pd.DataFrame(as_pandas(covariates)).infer_objects()
    except ValueError as error:
        raise InputError(f"`adjust_for` is not a table. {remedy}") from error
    if ids is not None and frame.index.is_unique and not only_counts(frame.index):
        frame = frame.set_axis(texts(frame.index))
        if len(lacking := ids[~pd.Index(ids).isin(frame.index)]):
            raise InputError(f"`adjust_for` has no row for the sample {lacking[0]!r}. {remedy}")
        frame = frame.loc[ids]
    if len(frame) != n_samples:
        raise InputError(f"`adjust_for` has {len(frame)} rows. {remedy}")
    columns: dict[str, Array] = {}
    for place, (name, cells) in enumerate(frame.items(), start=1):
        name = f"covariate {place}" if only_counts(frame.columns) else str(name)
        if cells.dtype.kind not in "iufb":
            levels = pd.Series(as_levels(cells), dtype=object)
            numbers = pd.to_numeric(levels, errors="coerce")
            if cells.dtype == "category" or (numbers.isna() != levels.isna()).any():
                columns[name] = levels.where(levels.notna(), None).to_numpy()
                continue
            cells = numbers
        columns[name] = cells.to_numpy(float, na_value=np.nan)
        if (is_infinite := np.isinf(columns[name])).any():
            sample = sample_name(ids, int(is_infinite.argmax()))
            raise InputError(f"`adjust_for` is infinite in {name!r} for {sample}. Leave it empty.")
    return columns or None


def as_coordinates(coordinates: Any, n_samples: int, ids: Array | None) -> Array:
    remedy = f"Give two or three numbers for each of the {n_samples} samples."
    try:
        points = np.asarray(coordinates, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"`coordinates` is not a table of numbers. {remedy}") from error
    if points.shape not in ((n_samples, 2), (n_samples, 3)):
        raise InputError(f"`coordinates` has shape {points.shape}. {remedy}")
    is_placed = np.isfinite(points).all(axis=1)
    if not is_placed.all():
        sample = sample_name(ids, int(is_placed.argmin()))
        raise InputError(f"`coordinates` has no finite position for {sample}. {remedy}")
    return points


def as_graphs(graphs: Any, n_samples: int, ids: Array | None) -> tuple[Sparse, ...] | None:
    """One adjacency matrix or a list of them, as CSR arrays."""
    listed = graphs if isinstance(graphs, list | tuple) else [graphs]
    checked = [_as_graph(graph, number, n_samples, ids) for number, graph in enumerate(listed)]
    return tuple(checked) or None


def _as_graph(graph: Any, number: int, n_samples: int, ids: Array | None) -> Sparse:
    remedy = f"Give a {n_samples} x {n_samples} matrix with the weight of each link."
    try:
        matrix = sparse.csr_array(graph)
    except (TypeError, ValueError) as error:
        raise InputError(f"Graph {number} is not a matrix of numbers. {remedy}") from error
    if matrix.shape != (n_samples, n_samples):
        raise InputError(f"Graph {number} has shape {matrix.shape}. {remedy}")
    is_valid = np.isfinite(matrix.data) & (matrix.data >= 0)
    if not is_valid.all():
        entry = int(is_valid.argmin())
        row = int(np.searchsorted(matrix.indptr, entry, side="right")) - 1
        raise InputError(
            f"Graph {number} has the weight {matrix.data[entry]} on the link from "
            f"{sample_name(ids, row)} to {sample_name(ids, int(matrix.indices[entry]))}. "
            "Make every weight a finite number, 0 or more."
        )
    return matrix
