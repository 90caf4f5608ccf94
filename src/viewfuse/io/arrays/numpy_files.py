"""NumPy files. Pickles in them are never loaded."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from viewfuse._runtime.types import Table
from viewfuse.data.join import Part
from viewfuse.errors import InputError
from viewfuse.io import limits
from viewfuse.io.arrays.variables import Variables, variable_parts
from viewfuse.io.request import Request, stem


def read_npy(path: Path, request: Request) -> list[Part]:
    return [array_part(npy_variables(path)[stem(path)], path, request)]


def read_npz(path: Path, request: Request) -> list[Part]:
    variables = npz_variables(path)
    if len(variables) == 1:
        return [array_part(next(iter(variables.values())), path, request)]
    return variable_parts(variables, path, request)


def npy_variables(path: Path) -> Variables:
    """The file's one array, memory-mapped."""
    with limits.reading(path, "a NumPy file"):
        with path.open("rb") as file:
            _header(file, path)
        return {stem(path): np.load(path, mmap_mode="r", allow_pickle=False)}


def npz_variables(path: Path) -> Variables:
    with limits.reading(path, "a NumPy archive"):
        budget = limits.Budget(path)
        with zipfile.ZipFile(path) as archive:
            for member in archive.namelist():
                with archive.open(member) as file:
                    budget.add_array(*_header(file, path))
        with np.load(path, allow_pickle=False) as arrays:
            if {"format", "shape", "data"} <= set(arrays):
                return {stem(path): budget.checked_sparse(sparse.load_npz(path))}
            return dict(arrays)


def array_part(table: Table, path: Path, request: Request) -> Part:
    """A file's only array, whose rows are samples unless the user says otherwise."""
    if table.ndim not in (1, 2) or table.dtype.kind not in "biuf":
        raise InputError(
            f"{path} holds a {table.ndim}-D array of {table.dtype}. "
            "Save a 2-D array of numbers, samples by features."
        )
    if table.ndim == 1:
        table = table[:, None]
        request.notes.append(f"{path} holds a vector, which was read as one column.")
    return Part(stem(path), str(path), table.T if request.transposes(path, stem(path)) else table)


def _header(file: Any, path: Path) -> tuple[tuple[int, ...], int]:
    """The declared shape, and the size of one item."""
    is_first_version = np.lib.format.read_magic(file) == (1, 0)
    read = (
        np.lib.format.read_array_header_1_0
        if is_first_version
        else np.lib.format.read_array_header_2_0
    )
    shape, _, dtype = read(file)
    if dtype.hasobject:
        raise InputError(
            f"{path} holds pickled Python objects, which are never loaded. "
            "Save each view as its own array of numbers, and text as `dtype=str`."
        )
    return shape, dtype.itemsize
