import gzip
import json
import struct
import zipfile
from pathlib import Path

import anndata
import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io
import zarr
from scipy import sparse

from viewfuse.errors import InputError
from viewfuse.io import limits
from viewfuse.io.read import read_views

HUGE = (100_000, 100_000)
SUFFIXES = [
    "csv",
    "csv.gz",
    "xlsx",
    "xls",
    "parquet",
    "npy",
    "npz",
    "mat",
    "mtx",
    "h5",
    "h5ad",
    "h5mu",
]


def huge_header(file):
    np.lib.format.write_array_header_1_0(
        file, {"descr": "<f8", "fortran_order": False, "shape": HUGE}
    )


def huge_npz():
    with zipfile.ZipFile("a.npz", "w") as archive, archive.open("x.npy", "w") as file:
        huge_header(file)


def huge_mat():
    scipy.io.savemat("a.mat", {"x": np.ones((7, 9))})
    content = Path("a.mat").read_bytes()
    Path("a.mat").write_bytes(content.replace(struct.pack("2i", 7, 9), struct.pack("2i", *HUGE)))


def huge_nested_cell():
    outer = np.empty((1, 1), object)
    outer[0, 0] = np.full((7, 9), 1.0, object)
    scipy.io.savemat("a.mat", {"x": outer})
    content, shape = Path("a.mat").read_bytes(), struct.pack("2i", 2**28, 2**28)
    Path("a.mat").write_bytes(content.replace(struct.pack("2i", 7, 9), shape))


def huge_sparse_mat():
    scipy.io.savemat("a.mat", {"x": sparse.csc_array((2_000_000_000, 3))})


def huge_mat73():
    with h5py.File("a.mat", "w") as file:
        file.create_dataset("X", HUGE, float, chunks=True)


def huge_h5ad():
    anndata.AnnData(np.ones((2, 2))).write_h5ad("a.h5ad")
    with h5py.File("a.h5ad", "r+") as file:
        del file["X"]
        file.create_dataset("X", HUGE, float, chunks=True)


def huge_mtx():
    header = "%%MatrixMarket matrix coordinate real general\n"
    Path("a.mtx").write_text(header + "2000000000 5 1\n1 1 1\n")


def huge_zarr():
    zarr.open_array("a.zarr", mode="w", shape=HUGE, chunks=(100, 100), dtype=float)


@pytest.mark.parametrize(
    "make",
    [
        huge_npz,
        huge_mat,
        huge_nested_cell,
        huge_sparse_mat,
        huge_mat73,
        huge_h5ad,
        huge_mtx,
        huge_zarr,
    ],
)
def test_a_small_file_that_declares_a_huge_array_is_refused(make):
    make()
    with pytest.raises(InputError, match="would expand to"):
        read_views(next(Path().glob("a.*")))


def test_an_npy_shorter_than_it_declares_is_refused():
    with Path("a.npy").open("wb") as file:
        huge_header(file)
    with pytest.raises(InputError, match="damaged"):
        read_views("a.npy")


def test_compressed_files_stop_at_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "ALWAYS_ALLOWED_BYTES", 2**20)
    Path("a.csv.gz").write_bytes(gzip.compress(b"0,0\n" * 2**20))
    pd.DataFrame({"x": np.zeros(2**20)}).to_parquet("a.parquet")
    with zipfile.ZipFile("a.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(2**22))
    for path in ("a.csv.gz", "a.parquet", "a.xlsx"):
        with pytest.raises(InputError, match="would expand to"):
            read_views(path)


def test_memory_is_a_limit(frame, monkeypatch):
    monkeypatch.setattr(limits, "MEMORY_SHARE", 0)
    frame.to_csv("a.csv")
    with pytest.raises(InputError, match="limit on this machine"):
        read_views("a.csv")


def test_a_stray_cell_far_out_in_a_worksheet_is_refused():
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD9999"] = 1
    book.save("a.xlsx")
    with pytest.raises(InputError, match="stray cells"):
        read_views("a.xlsx")


def test_pickles_are_not_loaded():
    objects = np.array([{}, {}], object)
    np.save("a.npy", objects)
    np.savez("a.npz", x=objects)
    Path("a.zarr").mkdir()
    Path("a.zarr/.zarray").write_text(json.dumps({"filters": [{"id": "pickle"}]}))
    for path in ("a.npy", "a.npz", "a.zarr"):
        with pytest.raises(InputError, match="never loaded"):
            read_views(path)


def test_sparse_indices_out_of_range_are_refused():
    anndata.AnnData(sparse.csr_matrix(np.eye(2))).write_h5ad("a.h5ad")
    with h5py.File("a.h5ad", "r+") as file:
        file["X/indices"][0] = 10**6
    with pytest.raises(InputError, match="damaged"):
        read_views("a.h5ad")


@pytest.mark.parametrize("suffix", [*SUFFIXES, "pkl"])
@pytest.mark.parametrize(
    "content", [b"", np.random.default_rng(0).bytes(600)], ids=["empty", "noise"]
)
def test_a_file_of_another_kind_gets_a_message(suffix, content):
    Path(f"a.{suffix}").write_bytes(content)
    with pytest.raises(InputError, match=f"a.{suffix}"):
        read_views(f"a.{suffix}")


def test_a_missing_file_gets_a_message():
    with pytest.raises(InputError, match="There is no file"):
        read_views("absent.csv")
