from pathlib import Path

import anndata
import mudata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import viewfuse as vf
from viewfuse.data import as_views
from viewfuse.errors import InputError
from viewfuse.io.read import read_views
from viewfuse.methods.default.estimator import ViewFuse
from viewfuse.report.scverse import annotate, fitted_assignment, write_annotated_copy


def fit(views):
    return ViewFuse(2, random_state=np.random.RandomState(0)).fit(views)


@pytest.fixture
def data():
    def modality(name, cells):
        values = np.random.default_rng(0).normal(size=(len(cells), 4))
        obs = pd.DataFrame(index=[f"cell{cell}" for cell in cells])
        return anndata.AnnData(values, obs, pd.DataFrame(index=[f"{name}{f}" for f in range(4)]))

    return mudata.MuData({"rna": modality("g", range(50)), "prot": modality("p", range(59, 9, -1))})


def assert_annotated(data, model, key):
    assert list(data.obs[key].cat.categories) == ["0", "1"]
    assert list(data.obs[key]) == list(map(str, model.labels_))
    assert_array_equal(data.obs[f"{key}_confidence"], model.confidence_)
    assert_array_equal(data.obsm[f"X_{key}"], model.embedding_)
    assert (data.obsp[data.uns[key]["connectivities_key"]] != model.neighbour_graph()).nnz == 0
    assert data.uns[key]["params"]["n_clusters"] == 2


def test_results_survive_writing(data):
    model = fit(as_views(data))
    annotate(data, model)
    data.write("a.h5mu")
    assert_annotated(mudata.read_h5mu("a.h5mu"), model, "viewfuse")


@pytest.mark.parametrize("suffix", ["h5mu", "h5ad"])
def test_a_copy_is_annotated_and_the_source_is_unchanged(data, suffix):
    source, target = Path(f"a.{suffix}"), Path(f"b.{suffix}")
    (data if suffix == "h5mu" else data["rna"]).write(source)
    before, model = source.read_bytes(), fit(read_views(source))
    write_annotated_copy(source, target, model, fitted_assignment(model), None)
    copy = mudata.read(str(target))
    assert_annotated(copy, model, "viewfuse")
    if suffix == "h5mu":
        assert list(copy["prot"].obs["viewfuse"]) == list(
            copy.obs["viewfuse"][copy["prot"].obs_names]
        )
    assert source.read_bytes() == before


def test_cells_that_were_not_fitted_are_missing(data):
    views = as_views(data["prot"])
    model = fit(views)
    with pytest.raises(InputError, match="50 samples are not the 60"):
        annotate(data, model, new=False)
    annotate(data, model, ids=views.ids)
    assert data.obs["viewfuse"].isna().sum() == 10
    assert_annotated(data[views.ids], model, "viewfuse")


def cells(seed):
    """Two cell types in turn, so that any two batches have the same labels and names."""
    rates = 1 + 9 * (np.arange(40) % 2 == np.arange(60)[:, None] % 2)
    counts = np.random.default_rng(seed).poisson(rates).astype(np.float32)
    return anndata.AnnData(np.log1p(counts), layers={"counts": counts}, obsm={"pca": counts[:, :3]})


@pytest.mark.parametrize("n", [1, 20, 60])
@pytest.mark.parametrize("reading", [{}, {"layer": "counts"}])
def test_new_cells_are_assigned_even_if_they_are_as_many(n, reading):
    model, new = fit(read_views(cells(0), **reading)), cells(1)[:n].copy()
    vf.save(model, "model.npz")
    for either in (model, vf.load("model.npz")):
        annotate(new, either, **reading)
        assert_array_equal(new.obsm["X_viewfuse"], model.transform(read_views(new, **reading)))


@pytest.mark.parametrize("reading", [{"layer": "counts"}, {"obsm": "pca", "views": "pca"}])
def test_the_fitted_cells_are_known_by_other_values_too(reading):
    data = cells(0)
    model = fit(read_views(data, **reading))
    annotate(data, model)
    assert_annotated(data, model, "viewfuse")


def test_the_distances_are_those_of_the_embedding(data):
    annotate(data, fit(data))
    distances, points = data.obsp["viewfuse_distances"].tocoo(), data.obsm["X_viewfuse"]
    expected = np.linalg.norm(points[distances.row] - points[distances.col], axis=1)
    assert_allclose(distances.data, expected, atol=2e-3)
    assert set(np.bincount(distances.row)) == {data.uns["viewfuse"]["params"]["n_neighbors"] - 1}


@pytest.mark.filterwarnings("ignore:::(scanpy|muon|umap|mudata|anndata|numba)")
def test_scanpy_and_muon_use_the_results(data):
    import muon as mu
    import scanpy as sc

    annotate(data, fit(data))
    data.update()
    data.write("a.h5mu")
    data = mudata.read_h5mu("a.h5mu")
    mu.tl.umap(data, neighbors_key="viewfuse", maxiter=5)
    assert np.isfinite(data.obsm["X_umap"]).all()
    for each in (data, data["rna"]):
        sc.tl.paga(each, groups="viewfuse", neighbors_key="viewfuse")
        assert each.uns["paga"]["connectivities"].shape == (2, 2)
        sc.tl.diffmap(each, n_comps=3, neighbors_key="viewfuse")
        assert np.isfinite(each.obsm["X_diffmap"]).all()
    sc.tl.umap(data["rna"], neighbors_key="viewfuse", maxiter=5)
    assert np.isfinite(data["rna"].obsm["X_umap"]).all()
    plot = sc.pl.dotplot(data["prot"], ["p0", "p1"], groupby="viewfuse", return_fig=True)
    assert list(plot.dot_color_df.index) == ["0", "1"]
