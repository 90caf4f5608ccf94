import json
from pathlib import Path

import dask.dataframe
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from viewfuse.data import as_views
from viewfuse.errors import InputError
from viewfuse.io.annotations import read_covariates
from viewfuse.io.read import read_views
from viewfuse.report.describe import describe_views


def test_overlap_is_described(frame):
    frame[:9].to_csv("a.csv")
    frame[2:][::-1].to_csv("b.csv")
    views = read_views("a.csv", "b.csv")
    assert_array_equal(views.tables[0][2:9], views.tables[1][2:9])
    described = json.loads(json.dumps(describe_views(views)))
    assert (described["n_samples"], described["n_complete"]) == (12, 7)
    overlap = [(group["views"], group["n_samples"]) for group in described["overlap"]]
    assert overlap == [(["a", "b"], 7), (["b"], 3), (["a"], 2)]


@pytest.mark.parametrize("flipped", ["a", "b", "ab"])
def test_shared_ids_show_features_in_rows(frame, flipped):
    for name in "ab":
        table = frame.add_prefix(name)
        (table.T if name in flipped else table).to_csv(f"{name}.csv")
    views = read_views("a.csv", "b.csv")
    assert list(views.ids) == list(frame.index)
    assert_array_equal(np.hstack(views.tables), np.hstack([frame, frame]))


def test_transpose_applies_to_all_files_or_named_ones(frame):
    frame.T.to_csv("a.csv")
    assert read_views("a.csv").shape == (3, 12)
    assert read_views("a.csv", transpose=True).shape == (12, 3)
    assert read_views("a.csv", transpose="a.csv").shape == (12, 3)


@pytest.mark.parametrize("heading", ["sample", ""])
def test_misspelt_ids_stop_though_the_columns_match(frame, heading):
    frame.to_csv("a.csv", index_label=heading)
    frame.rename(lambda name: name.replace("-", ".")).to_csv("b.csv", index_label=heading)
    with pytest.raises(InputError, match=r"'P-0' in a.csv and 'P.0' in b.csv"):
        read_views("a.csv", "b.csv")


def test_two_batches_are_not_taken_for_transposed_views(frame):
    frame[:6].to_csv("a.csv")
    frame[6:].to_csv("b.csv")
    with pytest.raises(InputError, match="No sample ID is in both"):
        read_views("a.csv", "b.csv")


def test_numeric_ids_under_any_heading_are_joined(frame):
    frame.index = pd.Index(range(500, 512), name="eid")
    frame.to_csv("a.csv")
    frame[::-1].to_csv("b.csv")
    assert_array_equal(*read_views("a.csv", "b.csv").tables)


def test_without_ids_an_empty_row_is_an_absent_sample(write):
    a, b = write("x,y\n1,2\n,\n,\n3,4\n\n", "a.csv"), write("z,w\n1,2\n5,6\n,\n,\n", "b.csv")
    assert_array_equal(read_views(a, b).present, [[1, 1], [0, 1], [1, 0]])


def test_equal_file_names_are_told_apart_by_folder(frame):
    for folder in "ab":
        Path(folder).mkdir()
        frame.to_csv(f"{folder}/counts.csv")
    assert read_views("a/counts.csv", "b/counts.csv").names == ("a:counts", "b:counts")


def test_wide_table_splits_by_prefix_without_its_truth(write):
    path = write("id,rna_a,prot_a,rna_b,rna_type,remark\np,1,2,3,x,7 or 8\nq,4,,6,y,9\n")
    views = read_views(path, prefixes=["rna_", "prot_"], truth="rna_type")
    assert views.names == ("rna", "prot")
    assert [list(names) for names in views.features] == [["rna_a", "rna_b"], ["prot_a"]]
    assert (list(views.truth), list(views.present[1])) == (["x", "y"], [True, False])
    assert "'remark'" in views.notes[0]


def test_columns_are_excluded_by_name(frame):
    frame.assign(site=["n", "s"] * 6).to_csv("a.csv")
    assert list(read_views("a.csv", exclude=["site", "beta"]).features[0]) == ["alpha", "gamma"]


@pytest.mark.parametrize(
    "option",
    ["views", "variable", "layer", "obsm", "prefixes", "exclude", "include", "truth", "transpose"],
)
def test_a_name_that_matches_nothing_stops(frame, option):
    frame.to_csv("a.csv")
    with pytest.raises(InputError, match=f"`{option}=` / `--{option}` names 'typo'"):
        read_views("a.csv", **{option: "typo"})


@pytest.mark.parametrize(
    "text",
    ["sample,type\nP-2,b\nP-0,a\nP-1,NA\nZ,c\n", "P-2,b\nP-0,a\n", "who;type\nP-0;a\nP-2;b\n"],
)
def test_truth_is_matched_on_id_and_may_be_partial(frame, write, text):
    frame.to_csv("a.csv")
    views = read_views("a.csv", truth=write(text))
    assert list(views.truth) == ["a", None, "b", *[None] * 9]


@pytest.mark.parametrize("text", ["a\nb\na\n", "type\na\nb\na\n", "a\nb\na\n\n"])
def test_truth_without_ids_follows_the_rows(write, text):
    np.save("a.npy", np.eye(3))
    assert list(read_views("a.npy", truth=write(text)).truth) == ["a", "b", "a"]


def test_truth_without_ids_is_refused_when_rows_were_joined(frame):
    frame.to_csv("a.csv")
    frame[::-1].to_csv("b.csv")
    np.save("y.npy", np.arange(12) % 2)
    assert list(read_views("a.csv", truth="y.npy").truth) == [0, 1] * 6
    with pytest.raises(InputError, match="no sample IDs"):
        read_views("a.csv", "b.csv", truth="y.npy")


def test_an_id_column_that_no_table_has_stops(frame):
    frame.to_csv("a.csv")
    with pytest.raises(InputError, match="--id-column` names 'typo'"):
        read_views("a.csv", id_column="typo")


def test_a_view_can_be_the_truth_file_if_the_column_is_named(frame):
    frame.assign(grade=[1, 2] * 6).to_csv("a.csv")
    views = read_views("a.csv", truth="a.csv", truth_column="grade")
    assert (views.shape, list(views.truth)) == ((12, 3), [1, 2] * 6)
    with pytest.raises(InputError, match="--truth-column"):
        read_views("a.csv", truth="a.csv")


def test_covariates_follow_the_samples(frame, write):
    frame[:3].to_csv("a.csv")
    found = read_covariates(write("id;site;age\nP-2;n;1,5\nP-0;s;NA\n"), read_views("a.csv"))
    assert list(found.index) == ["P-0", "P-1", "P-2"]
    assert list(found["site"].fillna("unknown")) == ["s", "unknown", "n"]
    assert_array_equal(found["age"], [np.nan, np.nan, 1.5])


@pytest.mark.parametrize("form", ["csv", "parquet", "lazy", "frames", "dask"])
@pytest.mark.parametrize("heading", ["sample_id", "record_id", "Patient"])
@pytest.mark.parametrize("ids", [range(700, 712), [f"x{n}" for n in range(12)]])
def test_row_numbers_never_win_over_an_id_column(frame, form, heading, ids):
    frame = frame.reset_index(drop=True).assign(**{heading: ids})
    frames = [frame.sort_values("alpha"), frame[::-1].reset_index(drop=True).sort_values("beta")]
    if form == "frames":
        views = as_views(frames)
    elif form == "dask":
        views = as_views([dask.dataframe.from_pandas(f, 3, sort=False) for f in frames])
    else:
        suffix = "csv" if form == "csv" else "parquet"
        for name, table in zip("ab", frames, strict=True):
            getattr(table, f"to_{suffix}")(f"{name}.{suffix}")
        views = read_views(f"a.{suffix}", f"b.{suffix}", lazy=form == "lazy")
    assert list(views.ids) == list(map(str, frames[0][heading]))
    for table in views.tables:
        assert_array_equal(table, frames[0].drop(columns=heading))


def test_row_numbers_that_were_saved_twice_are_no_feature(frame, write):
    text = frame.reset_index().reset_index(names="Unnamed: 0").to_csv()
    assert_array_equal(read_views(write(text)).tables[0], frame)


def test_shared_whole_numbers_under_any_heading_win_over_row_numbers(frame):
    frame.index = pd.Index(range(500, 512), name="key")
    frame.reset_index().to_csv("a.csv")
    frame[::-1].reset_index().to_csv("b.csv")
    assert_array_equal(np.hstack(read_views("a.csv", "b.csv").tables), np.hstack([frame, frame]))
