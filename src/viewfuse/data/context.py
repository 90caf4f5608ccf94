"""Checks on what samples carry beside their features: a batch, coordinates and graphs."""

from typing import Any

import numpy as np
from scipy import sparse

from viewfuse._runtime.types import Array, Sparse
from viewfuse.data.checks import sample_name
from viewfuse.errors import InputError


def as_batch(batch: Any, n_samples: int) -> Array:
    # In a plain list, NumPy would turn a NaN beside text into the batch "nan".
    labels = np.asarray(batch, object if isinstance(batch, list) else None)
    if labels.ndim not in (1, 2) or len(labels) != n_samples:
        raise InputError(
            f"`batch` has shape {labels.shape}. Give a label, or a row of labels, for each of the "
            f"{n_samples} samples."
        )
    return labels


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
