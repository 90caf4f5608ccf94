"""Public files, as their authors published them."""

import pytest
from scipy import sparse

from viewfuse.errors import InputError
from viewfuse.io.read import read_views

CITESEQ = [33538, 10]


@pytest.fixture
def inputs(shared):
    return shared / "inputs"


@pytest.mark.parametrize(
    ("name", "options", "n", "widths", "n_classes"),
    [
        ("mat/bbcsport_samples_in_columns.mat", {}, 544, [3183, 3203], 5),
        ("mat/aloi_extra_matrix.mat", {}, 1079, [64, 64, 77, 13], 10),
        ("mat/3sources_named_views.mat", {}, 169, [3560, 3631, 3068], 6),
        ("mat/cora_mixed_orientation.mat", {}, 2708, [2708, 1433, 2706, 2706], 7),
        ("mat/wiki_string_cells.mat", {}, 2866, [128, 10], 10),
        ("mat/digits_v73.mat", {}, 4000, [30, 30], 4),
        ("mat/3sources_two_cells.mat", {"variable": "fea"}, 169, [2998, 3553, 3393], 6),
        ("singlecell/citeseq.h5mu", {"truth": "cell_type"}, 1372, CITESEQ, 7),
        (
            "singlecell/citeseq_protein_in_obsm.h5ad",
            {"obsm": "protein_expression"},
            1372,
            CITESEQ,
            0,
        ),
        ("singlecell/citeseq_10x", {}, 1372, CITESEQ, 0),
        ("singlecell/pbmc_10x.h5", {}, 892, [36601, 10], 0),
        ("singlecell/mudata_0.1.2_synthetic.h5mu", {}, 100, [30, 20], 0),
        ("singlecell/mudata_0.4.1_synthetic.h5mu", {}, 100, [30, 20], 0),
        ("singlecell/protein_features_in_rows.csv", {"transpose": True}, 7865, [14], 0),
    ],
)
def test_shapes_and_labels(inputs, name, options, n, widths, n_classes):
    views = read_views(inputs / name, **options)
    assert [table.shape for table in views.tables] == [(n, width) for width in widths]
    assert len(set([] if views.truth is None else views.truth)) == n_classes


def test_names_notes_and_sparsity(inputs):
    named = read_views(inputs / "mat/3sources_named_views.mat")
    assert named.names == ("bbc", "guardian", "reuters")
    assert all(map(sparse.issparse, named.tables))
    notes = read_views(inputs / "mat/aloi_extra_matrix.mat").notes
    assert any("Unused" in note and "'XX'" in note for note in notes)


@pytest.mark.parametrize(
    ("name", "n", "present"),
    [("3sources_incomplete", 416, [352, 302, 294]), ("bbcsport_incomplete", 737, [644, 637])],
)
def test_incomplete_views(inputs, name, n, present):
    views = read_views(inputs / f"mat/{name}.mat")
    assert (len(views), list(views.present.sum(axis=0))) == (n, present)


@pytest.mark.parametrize(
    ("name", "message"),
    [("3sources_two_cells", "'fea' or 'fea_old'.*--variable"), ("lfs_pointer", "not a MAT file")],
)
def test_messages(inputs, name, message):
    with pytest.raises(InputError, match=message):
        read_views(inputs / f"mat/{name}.mat")


def test_patients_are_joined(inputs):
    files = [inputs / f"brca/{name}.csv" for name in ("mrna", "mirna", "protein")]
    views = read_views(*files, truth=inputs / "brca/subtype.csv")
    assert list(views.present.sum(axis=0)) == [220, 220, 150]
    assert len(set(views.truth)) == 3


def test_barcodes_show_that_cells_are_columns(inputs):
    table = inputs / "singlecell/protein_features_in_rows.csv"
    assert read_views(table, truth=inputs / "singlecell/protein_cell_types.csv").shape == (7865, 14)
    assert read_views(table).shape == (7865, 14)


@pytest.mark.parametrize(
    ("name", "truth", "n", "views"),
    [
        ("penguins", "Species", 344, ("penguins",)),
        ("telco", "Churn", 7043, ("telco",)),
        ("agnews", "label", 2000, ("text",)),
        ("clinc20_oos", "label", 2500, ("text",)),
    ],
)
def test_ordinary_tables_need_no_option_but_the_truth(inputs, name, truth, n, views):
    found = read_views(inputs / "tables" / f"{name}.csv", truth=truth)
    assert (len(found), found.names) == (n, views)
