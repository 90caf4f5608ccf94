import warnings
from pathlib import Path

import anndata
import h5py
import mudata
import numpy as np
import pandas as pd
import pytest
import scipy.io
from numpy.testing import assert_array_equal
from scipy import sparse

from viewfuse._runtime.types import as_dense
from viewfuse.data import as_views
from viewfuse.errors import InputError
from viewfuse.io.annotations import read_covariates
from viewfuse.io.read import read_views
from viewfuse.io.singlecell.h5ad import copy_in_current_format

COUNTS = np.arange(1, 13).reshape(4, 3)
CELLS = list("pqrs")


def write_triple(prefix, counts=COUNTS, kind="features.tsv", features="1\ta\n2\tb\n3\tc"):
    Path(prefix + "x").parent.mkdir(parents=True, exist_ok=True)
    scipy.io.mmwrite(f"{prefix}matrix.mtx", sparse.coo_array(counts.T))
    Path(f"{prefix}barcodes.tsv").write_text("\n".join(f"c{n}" for n in range(len(counts))))
    Path(prefix + kind).write_text(features)


def test_a_prefixed_matrix_finds_its_own_lists():
    write_triple("geo/GSM1_", COUNTS[:3])
    write_triple("geo/GSM10_")
    views = read_views("geo/GSM10_matrix.mtx")
    assert (list(views.features[0]), views.ids[-1]) == (list("abc"), "c3")
    assert_array_equal(read_views("geo/GSM1_matrix.mtx").tables[0].toarray(), COUNTS[:3])
    with pytest.raises(InputError, match=r"several runs.*'GSM1_matrix.mtx'"):
        read_views("geo")
    Path("geo/GSM1_features.tsv").unlink()
    with pytest.raises(InputError, match="lacks its list"):
        read_views("geo/GSM1_matrix.mtx")


def test_two_runs_that_share_a_barcode_are_not_two_views():
    for run in "ab":
        write_triple(f"{run}_", np.ones((40, 3)))
    Path("b_barcodes.tsv").write_text("\n".join(f"c{n}" for n in range(39, 79)))
    with pytest.raises(InputError, match="batches and not views"):
        read_views("a_matrix.mtx", "b_matrix.mtx")


def test_peaks_are_named_by_their_coordinates():
    write_triple("atac/", kind="peaks.bed", features="chr1\t0\t5\nchr1\t9\t14\nchrX\t1\t6\n")
    views = read_views("atac")
    assert (views.names, views.features[0][2]) == (("Peaks",), "chrX:1-6")


def test_each_genome_is_a_view_with_its_own_cells():
    with h5py.File("a.h5", "w") as file:
        for genome, cells in [("hg19", [b"p", b"q"]), ("mm10", [b"r", b"s"])]:
            table, genes = sparse.csr_array(COUNTS[:2]), [f"{genome}_{g}".encode() for g in "abc"]
            group = file.create_group(genome)
            group.update(data=table.data, indices=table.indices, indptr=table.indptr, shape=[3, 2])
            group.update(barcodes=cells, genes=genes, gene_names=genes)
    views = read_views("a.h5")
    assert (views.names, list(views.ids)) == (("hg19", "mm10"), CELLS)
    assert_array_equal(views.present.T, [[1, 1, 0, 0], [0, 0, 1, 1]])
    write_triple("run/hg19/", kind="genes.tsv")
    write_triple("run/mm10/", kind="genes.tsv", features="4\td\n5\te\n6\tf")
    assert read_views("run").names == ("hg19", "mm10")


@pytest.mark.parametrize("path", ["raw", "raw.h5ad"])
def test_a_raw_matrix_is_refused_with_a_threshold_that_finds_the_cells(path):
    rates = np.repeat([2000, 400, 10, 0.2], [10, 10, 100, 3000])
    counts = np.random.default_rng(0).poisson(rates[:, None], (len(rates), 3))
    write_triple("raw/", counts)
    var = pd.DataFrame({"gene_ids": list("123")}, list("abc"))
    anndata.AnnData(sparse.csr_matrix(counts), var=var).write_h5ad("raw.h5ad")
    with pytest.raises(InputError, match=r"empty droplets.*--min-counts \d+") as refusal:
        read_views(path)
    views = read_views(path, min_counts=int(refusal.value.args[0].split("=")[1].split("`")[0]))
    assert_array_equal(views.tables[0].toarray(), counts[:20])
    assert "3,100 have fewer" in views.notes[0]
    assert len(read_views(path, min_counts=0)) == len(counts)


@pytest.fixture
def data():
    obs = pd.DataFrame({"kind": list("aabb")}, CELLS)
    rna = anndata.AnnData(COUNTS / 2, obs, layers={"counts": COUNTS}, obsm={"pca": COUNTS[:, :2]})
    empty = anndata.AnnData(obs=pd.DataFrame(index=["p", "z"]), var=pd.DataFrame(index=["v"]))
    return mudata.MuData({"rna": rna, "airr": empty})


def test_a_modality_without_x_is_left_out(data):
    data.write("a.h5mu")
    for views in (read_views("a.h5mu"), read_views(data), as_views(data)):
        assert (views.names, list(views.ids)) == (("rna",), CELLS)
        assert any("Unused" in note and "'airr'" in note for note in views.notes)
    with pytest.raises(InputError, match=r"no X.*--layer"):
        read_views(data["airr"])


def test_objects_take_the_options_of_their_files(data):
    for source, obsm in [(data["rna"], "pca"), (data, "rna:pca")]:
        views = read_views(source, layer="counts", obsm=obsm, truth="kind")
        assert_array_equal(np.hstack(views.tables), np.hstack([COUNTS, COUNTS[:, :2]]))
        assert list(views.truth) == list("aabb")
    assert read_views(data["rna"], obsm="pca", views="pca").names == ("pca",)


@pytest.fixture
def xenium():
    """An output folder: two genes, three kinds of control, and tables of other things."""
    types = ["Gene Expression"] * 2 + ["Negative Control Probe", "Unassigned Codeword"]
    types.append("Genomic Control")
    table = sparse.csr_array(np.hstack([COUNTS, np.eye(4, 2, dtype=int)]))
    Path("outs").mkdir()
    with h5py.File("outs/cell_feature_matrix.h5", "w") as file:
        group = file.create_group("matrix")
        group.update(data=table.data, indices=table.indices, indptr=table.indptr, shape=[5, 4])
        group.update({"barcodes": CELLS, "features/feature_type": types})
        group.update({"features/id": list("12345"), "features/name": list("abcde")})
    places = {"x_centroid": [1.5, 2, 3, 4], "y_centroid": [8.5, 7, 6, 5], "cell_area": 9.5}
    pd.DataFrame({"cell_id": CELLS, **places})[::-1].to_parquet("outs/cells.parquet", index=False)
    Path("outs/experiment.xenium").write_text("{}")
    return "outs"


def test_a_xenium_folder_gives_its_genes_and_centroids(xenium):
    views = read_views(xenium, coordinates=xenium)
    assert (views.names, list(views.ids)) == (("Gene Expression",), CELLS)
    assert_array_equal(views.tables[0].toarray(), COUNTS[:, :2])
    assert_array_equal(views.coordinates.T, [[1.5, 2, 3, 4], [8.5, 7, 6, 5]])
    assert "controls: 'Negative Control Probe'" in views.notes[0]
    assert read_views(xenium, views="Genomic Control").names == ("Genomic Control",)


def test_controls_are_no_views_of_an_anndata_either():
    types = ["Gene Expression", "Protein Expression", "Deprecated Codeword"]
    cells = anndata.AnnData(COUNTS, var=pd.DataFrame({"feature_types": types}, list("abc")))
    assert as_views(cells).names == read_views(cells).names == tuple(types[:2])


def test_an_h5ad_from_before_anndata_0_7():
    """Its tables are arrays of records, and their categories are in `uns`."""
    table = sparse.csr_array(COUNTS.astype(np.float32))
    with h5py.File("old.h5ad", "w") as file:
        file["obs"] = np.rec.fromarrays([np.array(CELLS, "S"), [0, 0, 1, 1]], names="index,kind")
        file["var"] = np.rec.fromarrays([np.array(list("abc"), "S")], names="index")
        file["obsm"] = np.array([(row,) for row in COUNTS[:, :2]], [("spatial", "f4", (2,))])
        file["uns/kind_categories"] = np.array(["B", "T"], "S")
        group = file.create_group("X")
        group.update(data=table.data, indices=table.indices, indptr=table.indptr)
        group.attrs.update(h5sparse_format="csr", h5sparse_shape=table.shape)
    views = read_views("old.h5ad", truth="kind", coordinates="spatial")
    assert (list(views.ids), list(views.features[0])) == (CELLS, list("abc"))
    assert list(views.truth) == list("BBTT")
    assert_array_equal(views.tables[0].toarray(), COUNTS)
    assert_array_equal(views.coordinates, COUNTS[:, :2])
    copy_in_current_format(Path("old.h5ad"), Path("new.h5ad"))
    with h5py.File("new.h5ad") as file:
        assert list(anndata.io.read_elem(file["obs/kind"])) == list("BBTT")


@pytest.mark.filterwarnings("ignore::UserWarning:(anndata|mudata|zarr)")  # of formats to come
@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("storage", [np.array, sparse.csr_matrix, sparse.csc_matrix])
def test_zarr_stores_are_read_like_their_hdf5_files(data, storage, lazy):
    data["rna"].layers["counts"] = storage(COUNTS)
    data["rna"].write_zarr("cells.zarr")
    data.write_zarr("both.zarr")
    for path, name in (("cells.zarr", "cells"), ("both.zarr", "rna")):
        views = read_views(path, layer="counts", truth="kind", lazy=lazy)
        assert (views.names, list(views.ids), views.is_lazy) == ((name,), CELLS, lazy)
        assert_array_equal(as_dense(views.in_memory(np.arange(4)).tables[0]), COUNTS)
        assert list(views.truth) == list("aabb")


def test_covariates_come_from_the_obs_of_a_zarr_store():
    pytest.importorskip("zarr")
    obs = pd.DataFrame({"age": [30.5, 61.0]}, ["a", "b"])
    with warnings.catch_warnings(action="ignore"):  # about Zarr's formats
        anndata.AnnData(np.eye(2), obs).write_zarr("cells.zarr")
    views = read_views("cells.zarr")[::-1]
    assert read_covariates("cells.zarr", views)["age"].tolist() == [61.0, 30.5]
