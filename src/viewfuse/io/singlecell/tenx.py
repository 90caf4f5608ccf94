"""10x Genomics' output, as .h5 or as a matrix with its lists, and Matrix Market files alone."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
import pandas as pd
import scipy.io
from scipy import sparse

from viewfuse._runtime.types import Array, Sparse, Table
from viewfuse.data.annotated import by_feature_type
from viewfuse.data.columns.parsing import texts
from viewfuse.data.join import Part
from viewfuse.errors import InputError, quoted
from viewfuse.io import limits
from viewfuse.io.arrays.numpy_files import array_part
from viewfuse.io.formats import HDF5_MATRICES
from viewfuse.io.request import Request, stem
from viewfuse.io.singlecell.droplets import cells_only
from viewfuse.io.text import read_utf8

# The lists of features, and the type of feature in each where the list does not say.
_LISTS = {
    "features": "Gene Expression",
    "genes": "Gene Expression",
    "peaks": "Peaks",
    "motifs": "Motifs",
}
_KIND = re.compile("|".join(["matrix", "barcodes", *_LISTS]))


class Matrix(NamedTuple):
    """Cells by features. `var` is indexed by name, and has "gene_ids" and "feature_types"."""

    table: Sparse
    barcodes: Array
    var: pd.DataFrame


def read_10x(path: Path, request: Request) -> list[Part]:
    if not is_10x(path):
        return [array_part(_matrix_market(path), path, request)]
    parts = []
    for table, barcodes, var in read_matrices(path, request):
        keep = request.wanted_columns(texts(var.index), str(path))
        part = Part("", str(path), table, barcodes, texts(var.index)).columns(keep, "")
        parts += by_feature_type(part, var["feature_types"][keep])
    parts = cells_only(parts, str(path), request)
    request.order = np.asarray(parts[0].ids)  # each genome may have cells of its own
    return parts


def is_10x(path: Path) -> bool:
    if path.is_dir():
        return bool(_hdf5_files(path) or _matrix_files(path))
    return path.suffix.lower() == ".h5" or (
        ".mtx" in path.name.lower() and bool(_lists(path, "barcodes"))
    )


def read_matrices(path: Path, request: Request) -> list[Matrix]:
    """One matrix, or several of different features, whose type is then their genome or name."""
    files = _hdf5_files(path)
    if len(files) > 1:
        raise _several_runs(path, files)
    found = _hdf5_matrices(files[0]) if files else _text_matrices(path, request)
    for name, (table, barcodes, var) in found.items():
        if table.shape != (len(barcodes), len(var)):
            raise InputError(
                f"{path} lists {len(barcodes)} barcodes and {len(var)} features for a matrix of "
                f"{table.shape[0]} cells and {table.shape[1]} features. Use files from one run."
            )
        table.sum_duplicates()  # in place, which spares `Views` a copy
        if len(found) > 1:
            is_mixed = var["feature_types"].nunique() > 1
            var["feature_types"] = f"{name}:" + var["feature_types"] if is_mixed else name
    return list(found.values())


def _hdf5_matrices(path: Path) -> dict[str, Matrix]:
    found, budget = {}, limits.Budget(path)
    with limits.reading(path, "a 10x Genomics .h5 file"), h5py.File(path) as file:
        for name, group in file.items():  # before version 3, there was a group for each genome
            if not isinstance(group, h5py.Group) or "barcodes" not in group:
                continue
            budget.add_hdf5(group)
            n_features, n_cells = map(int, group["shape"][()])
            limits.check_shape((n_cells, n_features), str(path))
            # Features by cells in compressed columns is cells by features in compressed rows.
            index_type = np.int32 if len(group["data"]) < 2**31 else np.int64
            indices, starts = (group[key].astype(index_type)[()] for key in ("indices", "indptr"))
            table = sparse.csr_array((group["data"][()], indices, starts), (n_cells, n_features))
            keys = ["features/id", "features/name", "features/feature_type", "genes", "gene_names"]
            columns = [texts(group[key][()]) for key in keys if key in group]
            var = _var(list(zip(*columns, strict=True)), "genes")
            found[name] = Matrix(budget.checked_sparse(table), texts(group["barcodes"][()]), var)
    if not found:
        raise InputError(
            f"{path} is an HDF5 file, but no 10x Genomics matrix. "
            "If it is AnnData, MuData or MATLAB, name it .h5ad, .h5mu or .mat."
        )
    return found


def _text_matrices(path: Path, request: Request) -> dict[str, Matrix]:
    files = _matrix_files(path) or [path]
    named = {
        stem(file) if path in (file, file.parent) else file.parent.name: file for file in files
    }
    found: dict[str, Matrix] = {}
    for name, file in named.items():
        barcodes, features = _lists(file, "barcodes"), _lists(file, *_LISTS)
        if not barcodes or not features:
            raise InputError(
                f"{file} lacks its list of barcodes or of features. Put barcodes.tsv and one of "
                "features.tsv, genes.tsv and peaks.bed beside it, with the same prefix as it has."
            )
        var = _var(_lines(features[0], request), _kind(features[0]))
        if any(var["gene_ids"].isin(other.var["gene_ids"]).any() for other in found.values()):
            raise _several_runs(path, files)
        ids = texts([line[0] for line in _lines(barcodes[0], request)])
        table = _matrix_market(file)
        is_by_cell = table.shape == (len(ids), len(var)) != (len(var), len(ids))  # as kallisto's
        found[name] = Matrix(sparse.csr_array(table if is_by_cell else table.T), ids, var)
    return found


def _several_runs(folder: Path, files: Sequence[Path]) -> InputError:
    return InputError(
        f"{folder} holds several runs, which are different cells and not views of the same: "
        f"{quoted(file.relative_to(folder) for file in files)}. Name one of these files."
    )


def _hdf5_files(path: Path) -> list[Path]:
    """The file itself, or the cells' counts in an output folder that has no matrix of its own."""
    if not path.is_dir():
        return [path] if path.suffix.lower() == ".h5" else []
    if any(path.glob("*matrix*.mtx*")):
        return []
    found = sorted(file for pattern in HDF5_MATRICES for file in path.glob(pattern))
    return [file for file in found if "_tf_" not in file.name]  # motifs are sums of the peaks


def _matrix_files(folder: Path) -> list[Path]:
    """Before version 3, each genome had a folder of its own."""
    return sorted(folder.glob("*matrix*.mtx*")) or sorted(folder.glob("*/matrix.mtx*"))


def _lists(matrix: Path, *kinds: str) -> list[Path]:
    """The lists beside a matrix whose names begin as its own does, the closest first."""
    files = [file for file in sorted(matrix.parent.iterdir()) if _kind(file) in kinds]
    files = [file for file in files if {".tsv", ".txt", ".bed"} & set(file.suffixes)]
    files = [file for file in files if _prefix(matrix).startswith(_prefix(file))]
    return sorted(files, key=lambda file: -len(_prefix(file)))


def _kind(file: Path) -> str:
    return str(["", *_KIND.findall(file.name.lower())][-1])


def _prefix(file: Path) -> str:
    return re.sub(r"[\W_]", "", _KIND.sub("", stem(file).lower()))


def _var(lines: Sequence[Sequence[str]], kind: str) -> pd.DataFrame:
    """A list of features has an ID, a name and a type; a list of peaks has their coordinates."""
    if kind == "peaks":
        lines = [["{}:{}-{}".format(*line) if len(line) > 2 else line[0]] for line in lines]
    types = [line[2] if len(line) > 2 else _LISTS[kind] for line in lines]
    columns = {"gene_ids": [line[0] for line in lines], "feature_types": types}
    return pd.DataFrame(columns, [line[:2][-1] for line in lines])


def _lines(path: Path, request: Request) -> list[list[str]]:
    with limits.reading(path, "a text file"):
        content = read_utf8(path, request)
        limits.Budget(path).add(100 * content.count(b"\n"))  # each line becomes Python objects
    lines = content.decode().splitlines()
    return [line.split("\t") for line in lines if line.strip() and not line.startswith("#")]


def _matrix_market(path: Path) -> Table:
    with limits.reading(path, "a Matrix Market file"):
        rows, columns, entries = scipy.io.mminfo(path)[:3]
        limits.Budget(path).add(16 * (entries + rows + columns))
        return scipy.io.mmread(path, spmatrix=False)
