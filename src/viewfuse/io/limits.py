"""Refuse input that would exhaust memory, from what it declares and before it is loaded."""

import math
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil
from scipy import sparse

from viewfuse._runtime.types import Sparse
from viewfuse.errors import InputError

MAX_SAMPLES = 2_000_000_000
MAX_FEATURES = 20_000_000
MAX_TEXT_COLUMNS = 2_000_000
MAX_SHEET_CELLS = 50_000_000
MEMORY_SHARE = 0.75
ALWAYS_ALLOWED_BYTES = 2**30
MAX_EXPANSION = 300  # tables of real counts compress up to about 100 times


class Budget:
    """Adds up the bytes that one file asks for."""

    def __init__(self, path: Path) -> None:
        self.path, self.total = path, 0
        files = path.rglob("*") if path.is_dir() else [path]
        self.stored = sum(file.stat().st_size for file in files)

    def add(self, size: int) -> None:
        self.total += size
        memory = MEMORY_SHARE * psutil.virtual_memory().total
        if self.total > max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * self.stored):
            raise InputError(
                f"{self.path} takes {self.stored:,} bytes but would expand to "
                f"{self.total / 2**30:,.1f} GiB or more. The limit above 1 GiB is {MAX_EXPANSION} "
                "times the file's size. If the file is sound, save it sparse or uncompressed."
            )
        if self.total > memory:
            raise InputError(
                f"{self.path} needs {self.total / 2**30:,.1f} GiB or more, and the limit on this "
                f"machine is {memory / 2**30:,.1f} GiB. Save it as .npy, which is streamed from "
                "disk, or as Zarr or Parquet to read with `lazy=` / `--lazy`."
            )

    def add_array(self, shape: Sequence[int], itemsize: int = 8) -> None:
        self.add(math.prod(map(int, shape)) * itemsize)

    def add_hdf5(self, node: Any) -> None:
        """Count an array of an HDF5 file or a Zarr store, or all arrays in a group."""
        if hasattr(node, "dtype"):
            self.add_array(node.shape or (), node.dtype.itemsize)
        else:
            for name in node:
                self.add_hdf5(node[name])

    def add_archive(self) -> None:
        """Count a zip file's members. `zipfile` reads no more of one than it declares."""
        with zipfile.ZipFile(self.path) as archive:
            self.add(sum(member.file_size for member in archive.infolist()))

    def checked_sparse(self, table: Sparse) -> Sparse:
        """A sparse table whose shape is affordable and whose indices are in range."""
        self.add(16 * sum(map(int, table.shape)))
        if table.format not in ("csr", "csc"):
            return sparse.csr_array(table)
        table.check_format(full_check=True)  # SciPy's kernels trust the indices
        return table


def check_shape(shape: Sequence[int], source: str) -> None:
    if shape[0] > MAX_SAMPLES or shape[1] > MAX_FEATURES:
        raise InputError(
            f"{source} has {shape[0]:,} samples and {shape[1]:,} features. The limits are "
            f"{MAX_SAMPLES:,} and {MAX_FEATURES:,}. Check that samples are rows, or select fewer."
        )
    if not shape[0] or not shape[1]:
        raise InputError(
            f"{source} has {shape[0]} samples and {shape[1]} features. Give at least one of "
            "each; in a text file, separate the cells by commas, semicolons or tabs."
        )


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a format's library raises on a bad file into one message."""
    try:
        yield
    except InputError:
        raise
    except MemoryError as error:
        raise InputError(
            f"{path} would expand to more than this machine's memory. Save a part of it."
        ) from error
    except Exception as error:  # the libraries document no common base class
        reason = (str(error).strip().splitlines() or [type(error).__name__])[0][:200]
        raise InputError(
            f"{path} is not {kind}, or is damaged ({reason.rstrip('.')}). "
            "Check its name, or save or download it again."
        ) from error
