"""MATLAB files, in the format up to v7 and in the HDF5 format of v7.3."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io
from scipy import sparse

from viewfuse._runtime.types import as_dense
from viewfuse.data.join import Part
from viewfuse.io import limits
from viewfuse.io.arrays.variables import Variables, variable_parts
from viewfuse.io.request import Request


def read_mat(path: Path, request: Request) -> list[Part]:
    return variable_parts(mat_variables(path), path, request)


def mat_variables(path: Path) -> Variables:
    """Cells become lists, and the fields of a struct become variables such as "data.X"."""
    with limits.reading(path, "a MAT file"):
        budget = limits.Budget(path)
        if h5py.is_hdf5(path):
            with h5py.File(path) as file:
                found = {k: _from_hdf5(file[k], budget) for k in file if not k.startswith("#")}
        else:
            with suppress(TypeError):  # SciPy cannot list a file that holds a MATLAB object
                for _, shape, kind in scipy.io.whosmat(path, appendmat=False):
                    budget.add_array(() if kind == "sparse" else shape, 1)
            with warnings.catch_warnings():
                warnings.simplefilter("error", scipy.io.matlab.MatReadWarning)
                loaded = scipy.io.loadmat(path, appendmat=False, spmatrix=False)
            found = {k: _from_scipy(v, budget) for k, v in loaded.items() if not k.startswith("__")}
        return dict(_flattened(found))


def _flattened(fields: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in fields.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _from_scipy(value: Any, budget: limits.Budget) -> Any:
    if sparse.issparse(value):
        return budget.checked_sparse(value)
    if not isinstance(value, np.ndarray):
        return None
    if value.dtype.names:
        return {name: _field(_from_scipy(value[name], budget)) for name in value.dtype.names}
    if value.dtype == object:
        return _cell([_from_scipy(item, budget) for item in value.ravel(order="F")])
    if value.dtype.kind == "U":  # MATLAB pads the rows of a character array with spaces
        return np.char.rstrip(value)
    return value.astype(value.dtype.newbyteorder("="), copy=False)


def _cell(items: list[Any]) -> Any:
    """A cell of like structs is read as a struct array is."""
    if items and all(isinstance(item, dict) and item.keys() == items[0].keys() for item in items):
        return {name: _field([item[name] for item in items]) for name in items[0]}
    return items


def _field(items: Any) -> Any:
    """One field of all structs in an array, which has a struct for each view or for each sample."""
    if not isinstance(items, list):
        return items
    if len(items) == 1:
        return items[0]
    shape, *other_shapes = {getattr(item, "shape", ()) for item in items} or {()}
    are_vectors = not other_shapes and len(shape) == 2 and min(shape) == 1 < max(shape)
    if are_vectors and not all(np.array_equal(item, items[0]) for item in items):
        return np.array([as_dense(item).ravel() for item in items])
    return items


def _from_hdf5(node: Any, budget: limits.Budget) -> Any:
    """HDF5 holds MATLAB's arrays with their axes reversed."""
    if "MATLAB_sparse" in node.attrs:
        budget.add_hdf5(node)
        starts = node["jc"][()].astype(np.int64)
        values, rows = (node[key][()] if key in node else np.zeros(0) for key in ("data", "ir"))
        shape = int(node.attrs["MATLAB_sparse"]), len(starts) - 1
        return budget.checked_sparse(
            sparse.csc_array((values, rows.astype(np.int64), starts), shape)
        )
    if isinstance(node, h5py.Group):
        # The fields of a struct array have no class of their own.
        fields = {name: _from_hdf5(node[name], budget) for name in node}
        return {k: v if "MATLAB_class" in node[k].attrs else _field(v) for k, v in fields.items()}
    if node.attrs.get("MATLAB_empty") or "MATLAB_object_decode" in node.attrs:
        return None
    budget.add_hdf5(node)
    value = np.asarray(node[()])
    if h5py.check_ref_dtype(node.dtype):
        return _cell([_from_hdf5(node.file[reference], budget) for reference in value.ravel()])
    if node.attrs.get("MATLAB_class") in (b"char", "char"):
        return np.array(["".join(map(chr, row)).rstrip() for row in np.atleast_2d(value.T)])
    return value.T
