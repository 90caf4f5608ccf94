"""Batches, coordinates and graphs, from every place where users keep them."""

import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.io import mmwrite, savemat

import viewfuse as vf

IDS = [f"cell{number}" for number in range(6)]
GENES = pd.DataFrame(np.arange(24.0).reshape(6, 4) ** 1.5, IDS, list("abcd")).rename_axis("id")
PLACES = np.arange(12).reshape(6, 2) + 0.5
ABOUT = pd.DataFrame(PLACES, GENES.index, ["x", "y"]).assign(donor=list("ppqqrr"), plate=[1, 2] * 3)
LINKS = 2 * np.eye(6, k=1)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    GENES.to_csv("genes.csv")
    return tmp_path


def test_columns_of_the_input_are_no_features():
    GENES.join(ABOUT).to_csv("all.csv")
    views = vf.read_views("all.csv", batch=["donor", "plate"], coordinates=["x", "y"])
    assert list(views.features[0]) == list("abcd")
    assert views.batch.tolist() == ABOUT[["donor", "plate"]].to_numpy().tolist()
    assert_array_equal(views.coordinates, PLACES)
    with pytest.raises(vf.InputError, match=r"--batch` names 'Donor'.*'donor'"):
        vf.read_views("all.csv", batch="Donor")


def test_files_are_matched_on_id():
    ABOUT[::-1].to_csv("about.csv")
    ABOUT[["x", "y"]][::-1].to_csv("places.csv")
    views = vf.read_views("genes.csv", batch="about.csv:donor", coordinates="places.csv")
    assert views.batch.tolist() == list("ppqqrr")
    assert_array_equal(views.coordinates, PLACES)
    with pytest.raises(vf.InputError, match=r"FILE:COLUMN.*'donor'"):
        vf.read_views("genes.csv", batch="about.csv")
    ABOUT[["x", "y"]][1:].to_csv("places.csv")
    with pytest.raises(vf.InputError, match=r"no finite position for.*cell0"):
        vf.read_views("genes.csv", coordinates="places.csv")


@pytest.mark.parametrize("has_header", [True, False])
def test_visium_positions_are_read_from_their_folder(has_header, folder):
    names = ["in_tissue", "array_row", "array_col", "pxl_row_in_fullres", "pxl_col_in_fullres"]
    spots = pd.DataFrame(np.column_stack([np.ones((6, 3)), PLACES[:, ::-1]]), IDS, names)
    spots.loc["off-tissue"] = 0
    (folder / "spatial").mkdir()
    name = "spatial/tissue_positions.csv" if has_header else "spatial/tissue_positions_list.csv"
    spots[::-1].rename_axis("barcode").to_csv(name, header=has_header)
    assert_array_equal(vf.read_views("genes.csv", coordinates="spatial").coordinates, PLACES)


@pytest.mark.parametrize(("header", "separator"), [("source,target,weight\n", ","), ("", "\t")])
def test_edge_lists_are_matched_on_id(header, separator, folder):
    rows = "".join(f"cell{n},cell{n + 1},2\n" for n in reversed(range(5)))
    (folder / "links.txt").write_text((header + rows).replace(",", separator))
    assert_array_equal(vf.read_views("genes.csv", graphs="links.txt").graphs[0].toarray(), LINKS)


@pytest.mark.parametrize(
    ("last_row", "message"),
    [
        ("cell1,cell9,1", r"row 3, column 2 \('to'\) has 'cell9'"),
        ("cell1,cell2,-1", "row 3.*weight -1"),
    ],
)
def test_a_bad_link_is_named(last_row, message, folder):
    (folder / "links.csv").write_text(f"from,to,weight\ncell0,cell1,1\n{last_row}\n")
    with pytest.raises(vf.InputError, match=message):
        vf.read_views("genes.csv", graphs="links.csv")


NUMBERED = pd.DataFrame({"a": [4, 2, 0, 3, 1], "b": [5, 3, 1, 4, 2]})
NAMED = NUMBERED.map("cell{}".format)
EDGE_LISTS = {
    "pandas' index": NAMED.to_csv(),
    "with weights": NAMED.assign(w=1).to_csv(),
    "R's short header": NAMED.to_csv(index_label=False),
    "no header": NAMED.to_csv(header=False),
    "headed numbers": NAMED.to_csv(index_label="edge"),
    "by name": NAMED.set_axis(["From", "To"], axis=1).assign(type="x").iloc[:, ::-1].to_csv(),
    "numbers, pandas' index": NUMBERED.to_csv(),
    "numbers, filtered index": NUMBERED.set_axis([0, 2, 3, 4, 5]).to_csv(),
    "numbers, no names": NUMBERED.set_axis([0, 1], axis=1).to_csv(),
    "numbers, by name": NUMBERED.set_axis(["source", "target"], axis=1).to_csv(index_label="n"),
    "numbers, weights": NUMBERED.assign(w=1).to_csv(index=False, header=False),
    "numbers, a chain": "source,target,w\n" + "".join(f"{n},{n + 1},1\n" for n in range(5)),
}


@pytest.mark.parametrize("form", EDGE_LISTS)
def test_row_numbers_are_no_nodes(form, write):
    if form.startswith("numbers"):
        GENES.set_axis(pd.RangeIndex(6, name="id")).to_csv("genes.csv")
    views = vf.read_views("genes.csv", graphs=write(EDGE_LISTS[form]))
    assert_array_equal(views.graphs[0].toarray(), LINKS / 2)


def test_numbers_that_may_be_nodes_or_count_the_rows_are_not_guessed(write):
    GENES.set_axis(pd.RangeIndex(6, name="id")).to_csv("genes.csv")
    with pytest.raises(vf.InputError, match="two samples and a weight, or a row number"):
        vf.read_views("genes.csv", graphs=write(NUMBERED.to_csv(header=False)))


@pytest.mark.parametrize(
    ("names", "axes"),
    [
        ("x y area", [0, 1]),
        ("area X Y", [1, 2]),
        ("x y z", [0, 1, 2]),
        ("dim1 dim2 dim3", [0, 1, 2]),
        ("CenterY_px CenterX_px max volume", [1, 0]),
        ("x_centroid y_centroid area z_centroid", [0, 1, 3]),
    ],
)
def test_only_axes_become_coordinates(names, axes):
    table = GENES.iloc[:, : len(names.split())].set_axis(names.split(), axis=1)
    table.to_csv("places.csv")
    views = vf.read_views("genes.csv", coordinates="places.csv")
    assert_array_equal(views.coordinates, table.iloc[:, axes])


@pytest.mark.parametrize("header", [["row", "col", "size"], False])
def test_a_column_that_may_be_an_axis_is_not_guessed(header):
    GENES.iloc[:, :3].to_csv("places.csv", header=header)
    with pytest.raises(vf.InputError, match=r"may be a third axis.*FILE:COLUMN"):
        vf.read_views("genes.csv", coordinates="places.csv")
    views = vf.read_views("genes.csv", coordinates=["places.csv:2", "places.csv:3"])
    assert_array_equal(views.coordinates, GENES.iloc[:, :2])


def test_matrices_come_from_their_own_files():
    sparse.save_npz("links.npz", sparse.csr_array(LINKS))
    mmwrite("links.mtx", sparse.coo_array(LINKS))
    for graph in vf.read_views("genes.csv", graphs=["links.npz", "links.mtx"]).graphs:
        assert_array_equal(graph.toarray(), LINKS)
    np.save("small.npy", LINKS[1:, 1:])
    with pytest.raises(vf.InputError, match=r"shape \(5, 5\)"):
        vf.read_views("genes.csv", graphs="small.npy")


def test_anndata_gives_all_three_only_when_asked():
    cells = anndata.AnnData(GENES, ABOUT, obsm={"spatial": PLACES})
    cells.obsp["links"] = sparse.csr_matrix(LINKS)
    cells.write_h5ad("cells.h5ad")
    for source in (cells, "cells.h5ad"):
        views = vf.read_views(source, batch="donor", coordinates="spatial", graphs="links")
        assert views.batch.tolist() == list("ppqqrr")
        assert_array_equal(views.coordinates, PLACES)
        assert_array_equal(views.graphs[0].toarray(), LINKS)
    plain = vf.read_views("cells.h5ad")
    assert (plain.batch, plain.coordinates, plain.graphs) == (None, None, None)
    assert all(flag in " ".join(plain.notes) for flag in ("--batch", "--coordinates", "--graph"))


def test_variables_of_a_mat_file():
    graphs = np.empty(2, object)
    graphs[:] = [sparse.csc_array(LINKS), sparse.csc_array(LINKS.T)]
    savemat("all.mat", {"X": GENES.to_numpy(), "site": [1, 2] * 3, "xy": PLACES, "A": graphs})
    views = vf.read_views("all.mat", batch="site", coordinates="xy", graphs="A")
    assert (views.names, views.truth, views.batch.tolist()) == (("X",), None, [1, 2] * 3)
    assert_array_equal(views.coordinates, PLACES)
    assert_array_equal(views.graphs[1].toarray(), LINKS.T)
