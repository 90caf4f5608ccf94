import json
import re
import zlib
from base64 import b64decode
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import viewfuse as vf
from viewfuse.cli.commands import app
from viewfuse.report import folder, sample_map
from viewfuse.report.explore import content, page
from viewfuse.report.explore.colourings import MISSING, shades

VIEWS = vf.datasets.make_views(90, 3, (4, 6))


@pytest.fixture(autouse=True)
def _without_the_report(monkeypatch):
    monkeypatch.setattr(folder, "render", lambda *_: "")


def held(name="data"):
    source = Path("out/explore.html").read_text("utf-8")
    return json.loads(re.search(f'id="{name}">(.*?)</script>', source)[1])


def written(model, views, **options):
    vf.write_results(model, views, "out", overwrite=True, **options)
    return held()


def test_a_sample_is_fair_keeps_a_rare_cluster_and_is_placed_with_its_kind(monkeypatch):
    monkeypatch.setattr(content, "SHOWN_ROWS", 600)
    monkeypatch.setattr(sample_map, "MAP_ROWS", 150)
    views = vf.datasets.make_views(6000, 3, (8,), proportions=(0.75, 0.245, 0.005))
    model = vf.ViewFuse(3, max_samples=1000).fit(views).teach(views, views.truth)
    data = written(model, views)
    labels = model.labels_[list(map(int, data["ids"]))]
    assert [data["clusters"][at]["cluster"] for at in data["levels"][-1]["ofSample"]] == list(
        labels
    )
    assert_allclose(np.bincount(labels), [450, 147, 22], atol=8)
    points = np.column_stack([data["maps"][0][axis] for axis in "xy"])
    distances = np.linalg.norm(points[:, None] - points, axis=2) + 1e9 * np.eye(len(points))
    assert (labels[distances.argmin(axis=1)] == labels).mean() > 0.95  # 0.6 by chance
    assert len(np.unique(points, axis=0)) > 0.9 * len(points)


def test_features_fill_the_room_that_is_left_and_markers_come_first(monkeypatch):
    noise = np.random.default_rng(0).normal(size=(90, 3000))
    views = vf.Views({"noise": noise, "signal": VIEWS.tables[1]})
    model = vf.ViewFuse(3).fit(views)
    written(model, views)
    assert len(held("features")["entries"]) == 3006
    limit = Path("out/explore.html").stat().st_size - 300_000
    monkeypatch.setattr(page, "MAX_BYTES", limit)
    written(model, views)
    assert Path("out/explore.html").stat().st_size < limit + 100_000  # for our own markup
    entries = held("features")["entries"]
    markers = pd.read_csv("out/markers.csv")[["view", "column"]].itertuples(index=False)
    assert set(markers) <= {(view, column) for view, column, *_ in entries}
    codes = np.frombuffer(zlib.decompress(b64decode(held("features")["shades"])), np.uint8)
    column, rows = entries[-1][1], list(map(int, held()["ids"]))
    assert np.corrcoef(codes.reshape(len(entries), 90)[-1], noise[rows, column])[0, 1] > 0.999


@given(st.lists(st.floats(-1e9, 1e9) | st.just(np.nan), min_size=1, max_size=150))
def test_shades_keep_the_order_of_values_and_mark_missing_ones(values):
    values = np.sort(values)
    (codes,), _, _ = shades(values[None])
    assert ((codes == MISSING) == np.isnan(values)).all()
    assert (np.diff(codes.astype(int)) >= 0).all()
    assert (len(set(codes) - {MISSING}) > 1) == (len(set(values[values == values])) > 1)


def test_samples_are_told_by_their_own_values_and_text():
    kinds = np.arange(60) % 2
    notes = np.array(["the parcel came late and wet", "my card was charged twice today"])[kinds]
    frame = pd.DataFrame({"pays": 20.25 + 60 * kinds + np.arange(60) % 7})
    frame["plan"] = np.array(["basic", "plus"])[kinds]
    frame["note"] = [f"{note}, order {row}" for row, note in enumerate(notes)]
    frame.loc[5, "pays"] = np.nan
    views = vf.read_views(frame, text="note")
    data = written(vf.ViewFuse(2).fit(views), views)
    lines = {
        int(row): set(line.split("; "))
        for row, line in zip(data["ids"], data["lines"], strict=True)
    }
    assert lines[3] == {frame["note"][3], "plan: plus", "pays: 83.25"}
    assert lines[5] == {frame["note"][5], "plan: plus"}


def test_the_tissue_comes_first_and_context_can_be_shown():
    tissue = vf.datasets.make_tissue(200, 2)
    views = vf.Views(tissue.tables, coordinates=tissue.coordinates, batch=np.arange(200) % 2)
    seen = pd.date_range("2020-01-01", periods=200)
    covariates = {"seen": seen, "site": [f"s{row % 40}" for row in range(200)]}
    data = written(vf.ViewFuse(2).fit(views), views, covariates=covariates)
    assert [each["name"] for each in data["maps"]] == ["Tissue", "t-SNE"]
    by_name = {each["name"]: each for each in data["colourings"]}
    assert list(by_name) == ["Confidence", "Novelty", "Batch", "seen", "site"]
    assert by_name["seen"]["ends"][0] == "2020-01-02"
    assert by_name["site"]["levels"][-1] == "11 others"


def test_a_umap_in_obsm_is_found_and_matched_by_id():
    cells = anndata.AnnData(VIEWS.tables[1])
    cells.obs_names = [f"c{row}" for row in range(90)]
    cells.obsm["X_umap"] = np.column_stack([np.arange(90.0), np.zeros(90)])
    cells.obsm["X_tsne"] = np.where(np.arange(90)[:, None] < 5, np.nan, cells.obsm["X_umap"])
    cells.obsm["phase_scores"] = cells.obsm["X_umap"]
    model = vf.ViewFuse(3).fit(cells)
    from_python = written(model, cells)
    cells[::-1].copy().write_h5ad("cells.h5ad")
    CliRunner().invoke(app, "cluster cells.h5ad -k 3 -o out --overwrite", catch_exceptions=False)
    assert json.loads(Path("out/summary.json").read_text())["source"]
    for data in from_python, held():
        names = [each["name"] for each in data["maps"]]
        assert names == ["X_umap", "t-SNE", "X_tsne (not all samples)"]
        rows = np.array([int(name[1:]) for name in data["ids"]])
        assert_allclose(data["maps"][0]["x"], rows * 10_000 / 89, atol=0.5)
    with pytest.raises(vf.InputError, match=r"'mine' has shape \(89, 2\)"):
        written(model, cells, maps={"mine": np.ones((89, 2))})


def test_a_flag_leaves_the_page_out_and_removes_an_earlier_one():
    np.savetxt("x.csv", VIEWS.tables[1], delimiter=",")
    for flag, pages in [("", 2), ("--no-explore", 1), ("", 2), ("--no-report", 0)]:
        line = f"cluster x.csv -k 3 -o out --overwrite {flag}"
        shown = CliRunner().invoke(app, line, catch_exceptions=False).stdout
        assert len(list(Path("out").glob("*.html"))) == pages
        assert Path("out/explore.html").exists() == ("explore.html" in shown) == (not flag)
