"""10x Genomics' output, as .h5 or a matrix folder, and Matrix Market files on their own."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io
from scipy import sparse

from viewfuse._runtime.types import Array, Sparse, Table
from viewfuse.data.annotated import by_feature_type
from viewfuse.data.frames import texts
from viewfuse.data.join import Part
from viewfuse.errors import InputError
from viewfuse.io import limits
from viewfuse.io.arrays.numpy_files import array_part
from viewfuse.io.request import Request
from viewfuse.io.streams import counted_blocks
from viewfuse.io.tables.sheet import wanted_columns

_ONLY_TYPE = "Gene Expression"  # before version 3, files did not say


def read_10x_h5(path: Path, request: Request) -> list[Part]:
    with limits.reading(path, "a 10x Genomics .h5 file"), h5py.File(path) as file:
        groups = [g for g in file.values() if isinstance(g, h5py.Group) and "barcodes" in g]
        if len(groups) != 1:
            raise InputError(
                f"{path} is an HDF5 file, but not one 10x Genomics matrix. "
                "If it is AnnData, MuData or MATLAB, name it .h5ad, .h5mu or .mat."
            )
        group, budget = groups[0], limits.Budget(path)
        budget.add_hdf5(group)
        n_features, n_cells = map(int, group["shape"][()])
        limits.check_shape((n_cells, n_features), str(path))
        # Features by cells in compressed columns is cells by features in compressed rows.
        index_type = np.int32 if len(group["data"]) < 2**31 else np.int64
        indices, starts = (group[key].astype(index_type)[()] for key in ("indices", "indptr"))
        table = sparse.csr_array((group["data"][()], indices, starts), (n_cells, n_features))
        names = texts(group["features/name" if "features" in group else "gene_names"][()])
        types = texts(group["features/feature_type"][()]) if "features" in group else None
        barcodes = texts(group["barcodes"][()])
        return _parts(budget.checked_sparse(table), barcodes, names, types, path, request)


def read_10x_folder(path: Path, request: Request) -> list[Part]:
    features = _lines(_member(path, "features.tsv", "genes.tsv"))
    barcodes = texts([line[0] for line in _lines(_member(path, "barcodes.tsv"))])
    table = sparse.csr_array(_matrix_market(_member(path, "matrix.mtx")).T)
    names = texts([line[:2][-1] for line in features])
    types = texts([line[2] if len(line) > 2 else _ONLY_TYPE for line in features])
    return _parts(table, barcodes, names, types, path, request)


def read_mtx(path: Path, request: Request) -> list[Part]:
    if path.name.startswith("matrix.mtx") and any(path.parent.glob("barcodes.tsv*")):
        return read_10x_folder(path.parent, request)
    return [array_part(_matrix_market(path), path, request)]


def _parts(
    table: Sparse, barcodes: Array, names: Array, types: Any, path: Path, request: Request
) -> list[Part]:
    if table.shape != (len(barcodes), len(names)):
        raise InputError(
            f"{path} lists {len(barcodes)} barcodes and {len(names)} features for a matrix of "
            f"{table.shape[0]} cells and {table.shape[1]} features. Use files from one run."
        )
    table.sum_duplicates()  # in place, which spares `Views` a copy
    keep = wanted_columns(names, str(path), request)
    part = Part(_ONLY_TYPE, str(path), table, barcodes, names).columns(keep, _ONLY_TYPE)
    return [part] if types is None else by_feature_type(part, types[keep])


def _member(folder: Path, *names: str) -> Path:
    found = [file for name in names for end in ("", ".gz") for file in folder.glob(f"*{name}{end}")]
    if len({file.name.removesuffix(".gz") for file in found}) != 1:
        raise InputError(
            f"The folder {folder} has {len(found)} files named like {names[0]}. A 10x matrix "
            "folder has one each of matrix.mtx, features.tsv and barcodes.tsv, gzipped or not."
        )
    return found[0]


def _lines(path: Path) -> list[list[str]]:
    with limits.reading(path, "a text file"):
        budget, content = limits.Budget(path), bytearray()
        for block in counted_blocks(budget):
            budget.add(100 * block.count(b"\n"))  # each line becomes Python objects
            content += block
        lines = content.decode("utf-8-sig").splitlines()
    return [line.split("\t") for line in lines if line.strip()]


def _matrix_market(path: Path) -> Table:
    with limits.reading(path, "a Matrix Market file"):
        rows, columns, entries = scipy.io.mminfo(path)[:3]
        limits.Budget(path).add(16 * (entries + rows + columns))
        return scipy.io.mmread(path, spmatrix=False)
