import subprocess
import sys

import anndata
import dask.array
import dask.dataframe
import mudata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.model_selection import train_test_split

from viewfuse.data import Views, as_views
from viewfuse.errors import InputError
from viewfuse.methods.default.estimator import ViewFuse


def table(*ids):
    return pd.DataFrame({"x": np.arange(len(ids), dtype=float)}, index=list(ids))


def cells(ids, values):
    return anndata.AnnData(values, obs=pd.DataFrame(index=list(ids)))


def test_arrays_are_not_copied_and_rows_make_one_view():
    values = np.ones((4, 2), np.float32)
    assert as_views({"a": values}).tables[0] is values
    assert as_views([[1, 2], [3, 4], [5, 6]]).shape == (3, 2)
    assert as_views([[[1, 2], [3, 4]], [[5], [6]]]).names == ("view0", "view1")


def test_splitters_split_samples():
    train, test = train_test_split(Views([np.ones((8, 2))] * 2), test_size=2, random_state=0)
    assert (train.shape, test.shape) == ((6, 4), (2, 4))


def test_arrays_do_not_import_table_libraries():
    code = (
        "import sys; sys.modules['pandas'] = None;"  # or scikit-learn would import it
        "from viewfuse.data import as_views; del sys.modules['pandas'];"
        "print(as_views([[1.0, 2.0]]).shape, {'pandas', 'anndata', 'mudata'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "(1, 2) set()\n"


def test_frames_join_on_their_index_and_keep_the_union():
    views = as_views({"a": table("p", "q", "r"), "b": table("s", "q")})
    assert list(views.ids) == ["p", "q", "r", "s"]
    assert_array_equal(views.tables[1][:, 0], [np.nan, 1, np.nan, 0])
    assert_array_equal(views.present.T, [[1, 1, 1, 0], [0, 1, 0, 1]])


def test_sparse_frames_stay_sparse():
    dense = pd.DataFrame([[0, 2], [3, 0]], index=["r", "p"])
    views = as_views([table("p", "q", "r"), dense.astype(pd.SparseDtype(int, 0))])
    assert_array_equal(views.tables[1].toarray(), [[3, 0], [0, 0], [0, 2]])
    assert list(views.present[:, 1]) == [True, False, True]


def test_row_numbers_are_not_ids_until_they_are_reordered():
    frame = pd.DataFrame(np.arange(6.0).reshape(3, 2))
    assert as_views(frame).ids is None
    assert as_views(frame).features == (None,)
    views = as_views([frame.iloc[[2, 0, 1]], frame.iloc[[1, 2, 0]]])
    assert_array_equal(*views.tables)


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ([table("TCGA-A1", "TCGA-B2"), table("TCGA.B2", "TCGA.A1")], "'TCGA-B2'.*'TCGA.B2'"),
        ([table("a-1", "a-2"), table("a-2", "a-1"), table("A_1", "A_2")], "'a-1'.*'A_1'.*view2"),
        ([table("n1", "a-2"), table("n1", "a.2")], "'a-2'.*'a.2'"),
        ([table("001", "002"), table(1, 2)], "'001'.*'1'"),
        ([table("1a", "2a"), table("X1a", "X2a")], "'1a'.*'X1a'"),
        ([table("p", "q"), table("r", "s")], "No sample ID is in both.*'p'.*'r'"),
        ([table("p", "q", "p")], "'p' occurs 2 times in view 'view0'"),
        ([table("p", "q"), table(0, 1)], "none in view 'view1'"),
        ([table("p", "q"), table("q", "p"), np.ones((2, 1))], "none in view 'view2'"),
        ([table("p", None)], "has a gap"),
    ],
)
def test_ids_that_cannot_be_matched_stop(tables, message):
    with pytest.raises(InputError, match=message):
        as_views(tables)


def test_categories_are_one_hot_encoded_in_place():
    frame = pd.DataFrame(
        {
            "drug": ["None", "b", None],
            "age": pd.array([1, None, 3], "Int64"),
            "stage": pd.Categorical([1, 2, 1]),
        }
    )
    views = as_views(frame)
    assert list(views.features[0]) == ["drug=None", "drug=b", "age", "stage=1", "stage=2"]
    assert_array_equal(views.tables[0][1:], [[0, 1, np.nan, 0, 1], [np.nan, np.nan, 3, 1, 0]])
    assert "'drug', 'stage'" in views.notes[0]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1.5, "high", 2.5], "row '1', column 'x' holds 'high'"),
        ([0, 0, 0, "a", "b"], "row '3', column 'x' holds 'a'"),
        (["5 mg", "6 mg"], "no units"),
        ([1, np.inf], "row '1', column 'x' holds an infinite"),
        (
            [f"note {letter}" for letter in "abcdefghijklmno"],
            "No column is left.*IDs or names: 'x'",
        ),
        (["01/02/2020", "03/04/2020"], "day/month or month/day"),
    ],
)
def test_faulty_columns_are_named(values, message):
    with pytest.raises(InputError, match=message):
        as_views(pd.DataFrame({"x": values}))


def test_mudata_keeps_its_order_and_its_matrices():
    counts = sparse.csr_matrix(np.arange(6, dtype=np.float32).reshape(3, 2))
    modalities = {"rna": cells("pqr", counts), "prot": cells("sq", np.ones((2, 1)))}
    modalities["prot"].var_names = ["CD3"]
    data = mudata.MuData(modalities)
    views = as_views(data)
    assert (views.names, list(views.ids)) == (("rna", "prot"), list(data.obs_names))
    assert np.shares_memory(views.tables[0].data, counts.data)
    assert list(views.present.sum(axis=0)) == [3, 2]


def test_anndata_is_one_view_for_each_feature_type():
    data = cells("pq", np.ones((2, 3)))
    assert as_views(data).names == ("view0",)
    data.var["feature_types"] = ["RNA", "ADT", "RNA"]
    assert [list(names) for names in as_views(data).features] == [["0", "2"], ["1"]]


@pytest.mark.parametrize("form", [sparse.csc_array, sparse.csc_matrix, sparse.coo_array])
@pytest.mark.parametrize("chunks", [(20, 7), (20, 4)])
def test_dask_chunks_may_be_sparse_in_any_format(form, chunks):
    counts = np.random.default_rng(0).poisson(np.repeat(np.eye(2, 7) * 9 + 0.3, 30, axis=0))
    lazy = dask.array.from_array(counts.astype(float), chunks).map_blocks(
        form, meta=np.ones((0, 0))
    )
    expected = ViewFuse(2).fit(sparse.csr_array(counts.astype(float)))
    assert_array_equal(ViewFuse(2).fit(lazy).labels_, expected.labels_)
    assert as_views(lazy).tables[0].blocks[0, 0].compute().format == "csr"


def test_dask_arrays_may_be_of_unknown_width():
    lazy = dask.array.from_array(np.arange(12.0).reshape(3, 4), (2, 2))
    assert_array_equal(as_views(lazy[:, lazy[0] > 0]).tables[0], np.asarray(lazy)[:, 1:])


def test_dask_frames_join_on_their_index_and_hold_only_numbers():
    views = as_views([table("p", "q", "r"), dask.dataframe.from_pandas(table("r", "q"), 2)])
    assert_array_equal(views.tables[1][:, 0], [np.nan, 1, 0])
    with pytest.raises(InputError, match="column 'site'"):
        as_views(dask.dataframe.from_pandas(table("p", "q").assign(site="n"), 2))


def test_columns_that_only_sound_like_ids_stay_features():
    frame = pd.DataFrame({"cases": range(12), "donor": [1, 2] * 6, "protein": range(12)})
    assert as_views(frame).shape == (12, 3)
