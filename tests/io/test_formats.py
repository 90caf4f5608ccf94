import gzip
import re
import zipfile
from pathlib import Path

import anndata
import h5py
import mudata
import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io
import xlwt
import zarr
from numpy.testing import assert_array_equal
from scipy import sparse

from viewfuse._runtime.rows import is_dask
from viewfuse.errors import InputError
from viewfuse.io.annotations import read_covariates
from viewfuse.io.read import read_views

A, B = np.arange(24.0).reshape(6, 4) / 7, np.arange(18.0).reshape(6, 3) / 7
Y = np.array([1, 1, 2, 2, 3, 3])


def cell(*items):
    array = np.empty(len(items), object)
    for at, item in enumerate(items):
        array[at] = item
    return array


def dense(table):
    return table.toarray() if sparse.issparse(table) else np.asarray(table)


def assert_tables(views, *expected):
    for table, values in zip(views.tables, expected, strict=True):
        assert_array_equal(dense(table), values)


def test_worksheets_with_tables_are_views(frame):
    with pd.ExcelWriter("book.xlsx") as book:
        pd.DataFrame({"Notes": ["made in March"]}).to_excel(book, sheet_name="about", index=False)
        frame.to_excel(book, sheet_name="rna", startrow=3, startcol=2)
        frame[::-1].to_excel(book, sheet_name="protein")
    views = read_views("book.xlsx")
    assert views.names == ("rna", "protein")
    assert_tables(views, frame, frame)
    assert "'about'" in views.notes[0]
    assert read_views("book.xlsx", views="protein").names == ("protein",)


@pytest.mark.parametrize("lazy", [False, True])
def test_parquet_joins_on_index_or_column(frame, lazy):
    frame.assign(kind=["a", "b"] * 6).to_parquet("a.parquet", row_group_size=5)
    frame[:0:-1].reset_index().to_parquet("b.parquet")
    views = read_views("a.parquet", "b.parquet", truth="kind", lazy=lazy)
    assert [is_dask(table) for table in views.tables] == [lazy, lazy]
    assert_tables(views, frame, np.vstack([[np.nan] * 3, frame[1:]]))
    assert list(views.truth) == ["a", "b"] * 6


def test_parquet_ids_may_be_a_range():
    pd.DataFrame({"x": [1.0, 2]}, pd.RangeIndex(5, 7)).to_parquet("a.parquet")
    assert list(read_views("a.parquet").ids) == ["5", "6"]


def test_parquet_folder_keeps_the_order_of_its_parts(frame):
    Path("parts").mkdir()
    for row in range(12):
        frame[row : row + 1].to_parquet(f"parts/part.{row}.parquet", index=False)
    assert_tables(read_views("parts", lazy=True), frame)


@pytest.mark.parametrize("lazy", [False, True])
def test_zarr(lazy):
    zarr.save_array("a.zarr", A)
    zarr.save_group("group.zarr", first=A, second=B, labels=Y)
    views = read_views("a.zarr", "group.zarr", lazy=lazy)
    assert views.names == ("a", "first", "second")
    assert all(is_dask(table) == lazy for table in views.tables)
    assert_tables(views, A, A, B)
    assert_array_equal(views.truth, Y)


def test_npy_is_mapped_not_copied():
    np.save("a.npy", A.astype(np.float32))
    table = read_views("a.npy").tables[0]
    assert isinstance(table.base, np.memmap)
    assert table.dtype == np.float32


def test_npz_and_matrix_market():
    np.savez("both.npz", rna=A, protein=B, y=Y, ids=np.array(list("abcdef")))
    sparse.save_npz("counts.npz", sparse.csc_array(A))
    scipy.io.mmwrite("other.mtx", sparse.coo_array(B))
    views = read_views("both.npz", "counts.npz", "other.mtx")
    assert (views.names, views.ids[0]) == (("rna", "protein", "counts", "other"), "a")
    assert_tables(views, A, B, A, B)
    assert_array_equal(views.truth, Y)


@pytest.mark.parametrize(
    "variables",
    [
        {"X": cell(A, B), "y": Y},
        {"X": cell(A.T, sparse.csc_array(B.T)), "y": cell(Y, Y), "stray": np.ones((6, 9))},
        {"X": cell(A, B, Y[:, None]), "y": Y, "names": cell("a", "b")},
        {"p": A, "q": B.T, "whatever": Y, "k": 3},
        {"p": A, "q": B, "Y": np.eye(3)[Y - 1]},
        {"data": {"views": cell(A, B), "kinds": cell(*"aabbcc")}},
    ],
)
def test_mat_layouts(variables):
    scipy.io.savemat("a.mat", variables, do_compression=True)
    views = read_views("a.mat")
    assert_tables(views, A, B)
    assert_array_equal(pd.factorize(views.truth)[0], Y - 1)


def test_mat_with_one_sample():
    scipy.io.savemat("a.mat", {"X": cell(A[:1], B[:1])})
    assert_tables(read_views("a.mat"), A[:1], B[:1])


def test_mat_names_the_option_for_each_doubt():
    scipy.io.savemat("a.mat", {"new": cell(A, A), "old": cell(A, B)})
    with pytest.raises(InputError, match=r"'new' or 'old'.*--variable"):
        read_views("a.mat")
    assert "--transpose" in read_views("a.mat", variable="new").notes[0]
    assert_tables(read_views("a.mat", variable="new", transpose=True), A.T, A.T)
    scipy.io.savemat("b.mat", {"X": cell(A, B), "site": Y % 2, "kind": Y})
    assert read_views("b.mat").truth is None
    assert_array_equal(read_views("b.mat", truth="kind").truth, Y)


def test_mat_v73_with_a_sparse_view():
    columns = sparse.csc_array(B)
    with h5py.File("a.mat", "w", userblock_size=512) as file:
        first, second = file.create_dataset("#refs#/a", data=A.T), file.create_group("#refs#/b")
        second.attrs["MATLAB_sparse"] = 6
        second.update(data=columns.data, ir=columns.indices, jc=columns.indptr)
        file.create_dataset("X", data=[[first.ref, second.ref]], dtype=h5py.ref_dtype)
        file["y"] = Y[None].astype(float)
    views = read_views("a.mat")
    assert (views.names, list(views.truth)) == (("X1", "X2"), list(Y))
    assert_tables(views, A, B)


@pytest.fixture
def rna():
    obs = pd.DataFrame({"kind": pd.Categorical(list("aabbcc"))}, index=list("pqrstu"))
    return anndata.AnnData(sparse.csr_matrix(A), obs, layers={"counts": A * 2}, obsm={"adt": B})


def test_h5ad_layers_obsm_and_obs(rna):
    rna.write_h5ad("cells.h5ad")
    views = read_views("cells.h5ad", layer="counts", obsm="adt", truth="kind")
    assert (views.names, list(views.truth)) == (("cells", "adt"), list("aabbcc"))
    assert_tables(views, A * 2, B)
    assert list(read_covariates("cells.h5ad", views[::2])["kind"]) == list("abc")


def test_h5mu_with_absent_cells(rna):
    prot = anndata.AnnData(B[:2], pd.DataFrame(index=["z", "q"]), pd.DataFrame(index=list("xyw")))
    mudata.MuData({"rna": rna, "prot": prot}).write("cells.h5mu")
    views = read_views("cells.h5mu", truth="rna:kind")
    assert (list(views.ids), list(views.truth)) == (list("pqrstuz"), [*"aabbcc", None])
    assert list(views.present.sum(axis=0)) == [6, 2]
    picked = read_views("cells.h5mu", views="rna", layer="rna:counts", obsm="rna:adt")
    assert_tables(picked, A * 2, B)


def test_10x_folder_has_a_view_for_each_feature_type():
    Path("run").mkdir()
    with gzip.open("run/matrix.mtx.gz", "wb") as file:
        scipy.io.mmwrite(file, sparse.coo_array(A.T))
    Path("run/barcodes.tsv").write_text("\n".join("pqrstu"))
    Path("run/features.tsv").write_text("1\ta\tRNA\n2\tb\tRNA\n3\tb\tRNA\n4\tc\tADT\n")
    views = read_views("run")
    assert (views.names, list(views.features[0])) == (("RNA", "ADT"), list("abb"))
    assert_tables(views, A[:, :3], A[:, 3:])


def test_xls():
    book = xlwt.Workbook()
    sheet = book.add_sheet("rna")
    for row, cells in enumerate([["id", "x", "y"], ["a", 1], ["b", 2]]):
        for column, value in enumerate(cells):
            sheet.write(row, column, value)
    sheet.write_merge(1, 2, 2, 2, 7.5)
    book.save("a.xls")
    assert_tables(read_views("a.xls"), [[1, 7.5], [2, 7.5]])


def workbook(*rows, merged=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save("a.xlsx")
    return "a.xlsx"


def test_merged_cells_all_have_the_value():
    rows = [["Results"], ["id", "RNA"], [None, "x", "y"], ["a", 1, 2], ["b", None, 3], ["c", 4]]
    merged = ["A1:C1", "A2:A3", "B2:C2", "B4:B5", "B6:C6", "A8:C8"]
    views = read_views(workbook(*rows, [], ["Measured in March"], merged=merged))
    assert_tables(views, [[1, 2], [1, 3], [4, 4]])
    assert list(views.features[0]) == ["x", "y"]
    assert any("2 merged ranges" in note for note in views.notes)


@pytest.mark.parametrize(
    ("value", "message"), [("=B2*2", "cell C3 has a formula"), ("#DIV/0!", "holds '#DIV/0!'")]
)
def test_a_formula_without_a_value_is_not_missing_data(value, message):
    with pytest.raises(InputError, match=message):
        read_views(workbook(["id", "x", "y"], ["a", 1, 2], ["b", 3, value], ["c", 5, 6]))


@pytest.mark.parametrize(
    ("stored", "value"), [("><f>B2</f><v>4</v>", 4), (' t="str"><f>B2</f><v></v>', np.nan)]
)
def test_a_calculated_formula_gives_its_value(stored, value):
    path = workbook(["id", "x", "y"], ["a", 1, "=B2"], ["b", 3, 5])
    with zipfile.ZipFile(path) as old, zipfile.ZipFile("b.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(r"><f>B2</f><v.*?(?=</c>)", stored, old.read(name).decode()))
    assert_tables(read_views("b.xlsx"), [[1, value], [3, 5]])


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [("^$", ""), (r"<(/?)(?=[a-z])", r"<\1x:"), (r"<v ?/>|<v></v>", "")],
    ids=["as it is", "with a prefix", "with no tag for the value"],
)
def test_a_formula_is_found_on_its_own_sheet_however_the_xml_is_written(pattern, replacement):
    book = openpyxl.Workbook()
    for sheet, value in ((book.active, 4), (book.create_sheet("Second"), "=B2")):
        for row in (["id", "x", "y"], ["a", 1, 2], ["b", 3, value]):
            sheet.append(row)
    book.save("a.xlsx")
    with zipfile.ZipFile("a.xlsx") as old, zipfile.ZipFile("b.xlsx", "w") as new:
        for name in old.namelist():
            xml = old.read(name).decode()
            if "sheet2" in name:
                xml = re.sub(pattern, replacement, xml)
                xml = xml.replace("<x:worksheet xmlns=", "<x:worksheet xmlns:x=")
            new.writestr(name, xml)
    with pytest.raises(InputError, match=r"'Second'.*cell C3 has a formula"):
        read_views("b.xlsx")
    assert_tables(read_views("b.xlsx", views="Sheet"), [[1, 2], [3, 4]])


def test_formatting_far_from_the_table_is_no_stray_cell():
    book = openpyxl.load_workbook(workbook(["id", "x", "y"], ["a", 1, 2], ["b", 3, 4]))
    book.active["XFD9999"].number_format = "0.00"
    book.save("a.xlsx")
    assert_tables(read_views("a.xlsx"), [[1, 2], [3, 4]])


def test_a_folder_with_other_files_beside_parquet_is_not_called_damaged(frame):
    Path("run").mkdir()
    frame.to_parquet("run/cells.parquet")
    Path("run/analysis.html").write_text("<p>")
    with pytest.raises(InputError, match=r"also holds 'analysis.html'. Name the files"):
        read_views("run")


@pytest.mark.parametrize("lazy", [False, True])
def test_parquet_keeps_a_column_that_only_a_later_part_has(frame, lazy):
    Path("parts").mkdir()
    frame[:6][["alpha", "beta"]].to_parquet("parts/0.parquet")
    frame[6:].to_parquet("parts/1.parquet")
    frame.iloc[:6, 2] = np.nan
    views = read_views("parts", lazy=lazy)
    assert_tables(views, frame)
    assert "'gamma'" in views.notes[0]


@pytest.mark.parametrize("lazy", [False, True])
def test_partitioned_parquet(frame, lazy):
    frame["site"] = ["n", "s"] * 6
    frame.to_parquet("parts", partition_cols=["site"])
    views = read_views("parts", truth="site", lazy=lazy)
    assert_tables(views, frame.loc[views.ids, :"gamma"])
    assert list(views.truth) == list(frame["site"][views.ids])
    frame.reset_index(drop=True).to_parquet("no_ids", partition_cols=["site"])
    frame.to_csv("a.csv", index=False)
    with pytest.raises(InputError, match="cannot be matched"):
        read_views("no_ids", "a.csv", exclude="site", lazy=lazy)


def records(**fields):
    array = np.empty(len(next(iter(fields.values()))), [(name, object) for name in fields])
    for name, items in fields.items():
        array[name] = cell(*items)
    return array


@pytest.mark.parametrize(
    "struct",
    [
        records(X=[A, B], name=["rna", "protein"], y=[Y, Y]),
        records(rna=A, protein=B, label=Y),
        cell({"X": A, "y": Y}, {"X": B, "y": Y}),
    ],
    ids=["one for each view", "one for each sample", "in a cell"],
)
def test_mat_struct_arrays(struct):
    scipy.io.savemat("a.mat", {"data": struct})
    views = read_views("a.mat")
    assert_tables(views, A, B)
    assert_array_equal(views.truth, Y)


def test_mat_ids_lose_their_padding():
    ids = ["a", "bbb", "cc", "d", "e", "f"]
    scipy.io.savemat("a.mat", {"X": cell(A, B), "ids": [sample.ljust(3) for sample in ids]})
    assert list(read_views("a.mat").ids) == ids


@pytest.mark.parametrize("in_cell", [False, True])
def test_mat_triplets_are_sparse_views(in_cell):
    rng = np.random.default_rng(0)
    tables = [rng.poisson(0.5, (30, width)) + np.eye(30, width) for width in (40, 35)]
    tables[0][-1, -1] = tables[1][-1, -1] = 1
    triplets = [np.column_stack([np.argwhere(t) + 1, t[t > 0]]) for t in tables]
    scipy.io.savemat(
        "a.mat", {"X": cell(*triplets)} if in_cell else dict(zip("pq", triplets, strict=True))
    )
    assert_tables(read_views("a.mat"), *tables)
    scipy.io.savemat("b.mat", {"X": triplets[0]})
    assert read_views("b.mat", include="X").shape == triplets[0].shape


def test_three_features_of_whole_numbers_are_not_triplets():
    grid = np.column_stack([np.argwhere(np.ones((6, 5))) + 1, np.arange(30)])
    scipy.io.savemat("a.mat", {"X": cell(grid, np.ones((30, 4)))})
    assert_tables(read_views("a.mat"), grid, np.ones((30, 4)))


@pytest.mark.parametrize("form", ["loose", "beside a cell", "in a cell", "inverted"])
def test_a_presence_mask_marks_absent_views(form):
    present = np.array([[1, 1], [1, 0], [0, 1], [1, 1], [1, 1], [0, 1]])
    a, b = A * present[:, :1], sparse.csc_array(B * present[:, 1:])
    variables = {
        "loose": {"p": a, "q": b, "W": present},
        "beside a cell": {"X": cell(A, B), "index": present.T},
        "in a cell": {"X": cell(a, b, present)},
        "inverted": {"p": a, "q": b, "M": 1 - present},
    }
    scipy.io.savemat("a.mat", variables[form])
    assert_array_equal(read_views("a.mat").present, present)


def test_a_narrow_binary_view_is_not_a_mask():
    flags = np.array([[1, 1], [1, 0], [0, 0], [0, 1], [1, 1], [0, 0]])
    scipy.io.savemat("a.mat", {"p": A, "q": B, "flags": flags})
    assert_tables(read_views("a.mat"), A, B, flags)
