"""Which reader a path needs. Each is imported on first use, with its format's library."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from viewfuse.data.join import Part
from viewfuse.errors import InputError
from viewfuse.io.request import COMPRESSED, Request
from viewfuse.io.tables.sheet import Sheet

# In the output folders of Xenium, and of Cell Ranger and Space Ranger.
HDF5_MATRICES = ("*cell_feature_matrix.h5", "*filtered_*_matrix.h5")
_10X = "singlecell.tenx.read_10x"
_TEXT = [".csv", ".tsv", ".tab", ".txt", ".dat", ".gct", ""]
_READERS = {
    **dict.fromkeys(_TEXT, "tables.delimited.read_delimited"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls"], "tables.excel.read_excel"),
    **dict.fromkeys([".parquet", ".pq"], "tables.parquet.read_parquet"),
    **dict.fromkeys([".h5ad", ".h5mu"], "singlecell.h5ad.read_h5ad"),
    **dict.fromkeys([".h5", ".mtx"], _10X),
    ".npy": "arrays.numpy_files.read_npy",
    ".npz": "arrays.numpy_files.read_npz",
    ".mat": "arrays.mat.read_mat",
    ".zarr": "arrays.zarr_store.read_zarr",
}
_FOLDER_MARKS = {
    "zarr.json": "arrays.zarr_store.read_zarr",
    ".z[ag]*": "arrays.zarr_store.read_zarr",
    **dict.fromkeys(["*matrix*.mtx*", "*/matrix.mtx*", *HDF5_MATRICES], _10X),
    **dict.fromkeys(["*.parquet", "*.pq", "*=*/"], _READERS[".parquet"]),
}


def read_file(path: Path, request: Request) -> Sequence[Sheet | Part]:
    module, function = _reader(path).rsplit(".", 1)
    return getattr(import_module(f"viewfuse.io.{module}"), function)(path, request)


def check_exists(path: Path) -> None:
    if not (path.is_file() or path.is_dir()):
        raise InputError(f"There is no file {path}. Check its name and folder.")


def _reader(path: Path) -> str:
    check_exists(path)
    if path.is_dir():
        for pattern, reader in _FOLDER_MARKS.items():
            if any(path.glob(pattern)):
                return reader
        raise InputError(
            f"{path} is a folder, but no 10x matrix, Zarr store or set of Parquet files. "
            "Name the files in it."
        )
    is_compressed = path.suffix.lower() in COMPRESSED
    suffix = (Path(path.stem) if is_compressed else path).suffix.lower()
    if suffix not in _READERS and is_compressed and not suffix[1:].isalpha():
        suffix = ""  # as in "BRCA.sampleMap_HiSeqV2.gz", where the dot begins no suffix
    if suffix not in _READERS:
        raise InputError(
            f"{path} has the suffix {suffix!r}, which is not read. "
            f"Save it as one of {', '.join(filter(None, _READERS))}."
        )
    if is_compressed and suffix not in [*_TEXT, ".mtx"]:
        raise InputError(f"{path} is compressed, which only text files may be. Unpack it first.")
    return _READERS[suffix]
