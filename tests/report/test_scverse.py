from pathlib import Path

import anndata
import mudata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from viewfuse.data import as_views
from viewfuse.errors import InputError
from viewfuse.io.read import read_views
from viewfuse.methods.default.estimator import ViewFuse
from viewfuse.report.scverse import annotate, write_annotated_copy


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
    write_annotated_copy(source, target, model, key="mine")
    assert_annotated(mudata.read(str(target)), model, "mine")
    for path, overwrite, reason in [(target, False, "exists"), (source, True, "is an input")]:
        with pytest.raises(InputError, match=reason):
            write_annotated_copy(source, path, model, overwrite=overwrite)
    assert source.read_bytes() == before
    assert sorted(Path().iterdir()) == [source, target]


def test_cells_that_were_not_fitted_are_missing(data):
    views = as_views(data["prot"])
    model = fit(views)
    with pytest.raises(InputError, match="50 samples are not the 60"):
        annotate(data, model)
    annotate(data, model, ids=views.ids)
    assert data.obs["viewfuse"].isna().sum() == 10
    assert_annotated(data[views.ids], model, "viewfuse")
