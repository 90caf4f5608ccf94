"""Zarr stores: one array, a group of arrays, or an AnnData or MuData."""

import json
import math
from pathlib import Path
from typing import Any

from viewfuse.data.join import Part
from viewfuse.errors import InputError, import_extra
from viewfuse.io import limits
from viewfuse.io.arrays.numpy_files import array_part
from viewfuse.io.arrays.variables import variable_parts
from viewfuse.io.request import Request


def read_zarr(path: Path, request: Request) -> list[Part]:
    with limits.reading(path, "a Zarr store"):
        store = open_store(path)
        budget = limits.Budget(path)

        def load(array: Any) -> Any:
            budget.add_array(array.chunks, array.dtype.itemsize)
            if request.lazy and array.ndim == 2:
                limits.check_shape(array.shape, str(path))
                # Dask keeps a task for each chunk, and `Views` a flag for each sample.
                budget.add(1000 * math.prod(array.cdata_shape) + array.shape[0])
                return import_extra("dask.array", "dask").from_zarr(array)
            budget.add_array(array.shape, array.dtype.itemsize)
            return array[...]

        if hasattr(store, "shape"):
            return [array_part(load(store), path, request)]
        if "obs" in store and "var" in store and ("encoding-type" in store.attrs or "X" in store):
            from viewfuse.io.singlecell.h5ad import read_zarr_group

            return read_zarr_group(store, path, request)
        variables = {name: load(store[name]) for name in sorted(store.array_keys())}
    return variable_parts(variables, path, request)


def open_store(path: Path) -> Any:
    zarr = import_extra("zarr", "dask")
    _refuse_pickles(path)
    return zarr.open(str(path.resolve()), mode="r")


def _refuse_pickles(path: Path) -> None:
    """An array's description can name pickle as the codec that decodes its chunks."""
    for name in (".zarray", ".zmetadata", "zarr.json"):
        for description in path.rglob(name):
            if "pickle" in _codec_names(json.loads(description.read_bytes())):
                raise InputError(
                    f"{path} holds pickled Python objects, which are never loaded. "
                    "Save it as arrays of numbers."
                )


def _codec_names(node: Any) -> set[str]:
    if isinstance(node, dict):
        own = {str(node.get(key)).removeprefix("numcodecs.") for key in ("id", "name")}
        return own | _codec_names(list(node.values()))
    return set().union(*map(_codec_names, node)) if isinstance(node, list) else set()
