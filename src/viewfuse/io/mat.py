"""MATLAB files, in the format up to v7 and in the HDF5 format of v7.3."""

import struct
import warnings
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io
from scipy import sparse

from viewfuse.io import limits
from viewfuse.io.request import Request
from viewfuse.io.variables import Variables, variable_parts
from viewfuse.views.join import Part

_HEADER_BYTES = 128
_COMPRESSED = 15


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
            _count_declared(path, budget)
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


def _count_declared(path: Path, budget: limits.Budget) -> None:
    """Count what the variables say they hold, from their headers alone."""
    with path.open("rb") as file:
        if scipy.io.matlab.matfile_version(file)[0] == 1:
            file.seek(_HEADER_BYTES - 2)
            tag = struct.Struct("<II" if file.read(2) == b"IM" else ">II")
            while len(raw := file.read(tag.size)) == tag.size:
                kind, size = tag.unpack(raw)
                end = file.tell() + size
                if kind == _COMPRESSED:
                    size = tag.unpack(zlib.decompressobj().decompress(file.read(1024), tag.size))[1]
                budget.add(size)
                file.seek(end)
    by_shape = limits.Budget(path)
    for _, shape, kind in scipy.io.whosmat(path, appendmat=False):
        if kind not in ("sparse", "logical"):  # a sparse matrix may be reported as either
            by_shape.add_array(shape, 8 if kind in ("cell", "struct") else 1)


def _from_scipy(value: Any, budget: limits.Budget) -> Any:
    if sparse.issparse(value):
        return budget.checked_sparse(value)
    if not isinstance(value, np.ndarray):
        return None
    if value.dtype.names:
        if value.size != 1:
            return None
        return {name: _from_scipy(value[name].item(), budget) for name in value.dtype.names}
    if value.dtype == object:
        return [_from_scipy(item, budget) for item in value.ravel(order="F")]
    return value.astype(value.dtype.newbyteorder("="), copy=False)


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
        return {name: _from_hdf5(node[name], budget) for name in node}
    if node.attrs.get("MATLAB_empty") or "MATLAB_object_decode" in node.attrs:
        return None
    budget.add_hdf5(node)
    value = np.asarray(node[()])
    if h5py.check_ref_dtype(node.dtype):
        return [_from_hdf5(node.file[reference], budget) for reference in value.ravel()]
    if node.attrs.get("MATLAB_class") in (b"char", "char"):
        return np.array(["".join(map(chr, row)).rstrip() for row in np.atleast_2d(value.T)])
    return value.T
