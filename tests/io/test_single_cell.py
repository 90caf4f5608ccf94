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

from viewfuse.data import as_views
from viewfuse.errors import InputError
from viewfuse.io.read import read_views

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
