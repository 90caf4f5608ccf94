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

from viewfuse.data.join import Part
from viewfuse.io import limits
from viewfuse.io.arrays.variables import Variables, variable_parts
from viewfuse.io.request import Request

_HEADER_BYTES = 128
_ARRAY, _COMPRESSED = 14, 15
_CONTAINERS = {1, 2, 3}  # the classes cell, struct and object
_SHAPE_IS_NOT_SIZE = {5, 17}  # sparse, and opaque objects such as tables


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
    """Count what the variables say they hold, as SciPy allocates it before reading it."""
    with path.open("rb") as file:
        if scipy.io.matlab.matfile_version(file)[0] == 0:  # v4: no compression, no nesting
            for _, shape, kind in scipy.io.whosmat(file):
                budget.add_array(shape if kind != "sparse" else (), 1)
            return
        file.seek(_HEADER_BYTES - 2)
        pair = struct.Struct("<II" if file.read(2) == b"IM" else ">II")
        while len(tag := file.read(pair.size)) == pair.size:
            kind, size = pair.unpack(tag)
            element = tag + file.read(min(size, budget.stored))
            if kind == _COMPRESSED:
                packed = memoryview(element)[pair.size :]
                size = pair.unpack(zlib.decompressobj().decompress(packed, pair.size))[1]
                limits.Budget(path).add(size)
                element = zlib.decompressobj().decompress(packed, pair.size + size)
            _count_arrays(memoryview(element), pair, budget)


def _count_arrays(elements: memoryview, pair: struct.Struct, budget: limits.Budget) -> None:
    """Walk tagged elements. An array is one whose own elements begin with its class and shape."""
    at = 0
    while at + pair.size <= len(elements):
        kind, size = pair.unpack_from(elements, at)
        size = 0 if kind >> 16 else size  # a small element lies inside its tag
        content = elements[at + pair.size : at + pair.size + size]
        at += pair.size + -(-size // 8) * 8
        if kind != _ARRAY:
            budget.add(size)
        elif len(content) >= 32:
            array_class = pair.unpack_from(content, 8)[0] & 0xFF
            if array_class not in _SHAPE_IS_NOT_SIZE:
                n_axes = pair.unpack_from(content, 16)[1] // 4
                shape = np.frombuffer(content, f"{pair.format[0]}u4", n_axes, 24)
                budget.add_array(list(shape), 64 if array_class in _CONTAINERS else 1)
            _count_arrays(content, pair, budget)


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
