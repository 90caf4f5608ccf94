import json
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import viewfuse as vf
from viewfuse.report import folder
from viewfuse.report.ownership import RESULT_FILES, check_output

IDS = ["=1+1", "007", "-5", "a,b", 'say "hi"', "é", *(f"s{row}" for row in range(84))]
DATA = vf.datasets.make_views(90, 3, (2, 6), absent=0.2)
VIEWS = vf.Views(
    DATA.tables, names=["@a", "b"], ids=IDS, features=[["=f", "g"], None], truth=DATA.truth
)
OUT = Path("out")


@pytest.fixture(scope="module")
def model():
    return vf.LRELAMVSC(3, temperature=np.inf).fit(VIEWS)


@pytest.fixture(autouse=True)
def _without_drawing(monkeypatch):
    monkeypatch.setattr(folder, "render", lambda findings, summary: str(summary["title"]))
    monkeypatch.setattr(folder, "render_explorer", lambda *_: "")


def contents():
    return {path.name: path.read_bytes() for path in OUT.iterdir()}


def test_the_files_hold_the_model_s_results(model):
    summary = vf.write_results(model, VIEWS, OUT)
    assert (OUT / "labels.csv").read_text("utf-8").startswith("sample,cluster,confidence,second")
    labels = pd.read_csv(OUT / "labels.csv", dtype={"sample": str})
    assert list(labels["sample"]) == ["'=1+1", *IDS[1:]]
    assert_array_equal(labels["cluster"], model.labels_)
    assert_array_equal(labels["second_cluster"], model.second_labels_)
    assert_allclose(labels[["disagreement_@a", "disagreement_b"]], model.disagreement_, atol=1e-4)
    markers = pd.read_csv(OUT / "markers.csv")
    assert set(markers.query("view != 'b'")["feature"]) == {"'=f", "g"}
    assert set(markers["view"]) == {"'@a", "b"}
    assert json.loads((OUT / "summary.json").read_text(), parse_constant=pytest.fail) == summary
    assert summary["scores"] == vf.metrics.score(DATA.truth, model.labels_)
    assert summary["parameters"]["temperature"] == "inf"
    assert_array_equal(vf.load(OUT / "model.npz").predict(VIEWS), model.predict(VIEWS))
    assert list(vf.read_views(OUT / "labels.csv").ids) == IDS


def test_samples_without_ids_count_from_0():
    vf.write_results(vf.ViewFuse(3).fit(DATA), DATA, "new/nested")
    assert list(pd.read_csv("new/nested/labels.csv")["sample"]) == list(range(90))


def test_an_earlier_result_is_replaced_only_when_asked_and_then_wholly(model):
    anndata.AnnData(obs=pd.DataFrame(index=IDS)).write_h5ad("cells.h5ad")
    vf.write_results(model, VIEWS, OUT, title="first", annotate="cells.h5ad")
    (OUT / "notes.txt").write_text("mine")
    before = contents()
    with pytest.raises(vf.InputError, match="exists already"):
        vf.write_results(model, VIEWS, OUT, title="second")
    assert contents() == before
    vf.write_results(model, VIEWS, OUT, title="second", overwrite=True)
    assert set(contents()) == set(before) - {"annotated.h5ad"}
    assert contents()["report.html"] == b"second"


@pytest.mark.parametrize("annotate", [None, "cells.h5ad"])
def test_an_annotated_file_that_the_user_wrote_or_changed_stays(model, annotate):
    anndata.AnnData(obs=pd.DataFrame(index=IDS)).write_h5ad("cells.h5ad")
    vf.write_results(model, VIEWS, OUT, annotate=annotate)
    (OUT / "annotated.h5ad").write_text("a week of work")
    vf.write_results(model, VIEWS, OUT, overwrite=True)
    with pytest.raises(vf.InputError, match="never replaced"):
        vf.write_results(model, VIEWS, OUT, overwrite=True, annotate="cells.h5ad")
    assert contents()["annotated.h5ad"] == b"a week of work"


def test_predictions_replace_only_earlier_predictions(model):
    OUT.mkdir()
    (OUT / "report.html").write_text("mine")
    for overwrite in (False, True):
        summary = vf.write_predictions(model, VIEWS, OUT, overwrite=overwrite)
    assert list(summary["files"]) == ["labels.csv"]
    with pytest.raises(vf.InputError, match=r"report.html.*never replaced"):
        vf.write_results(model, VIEWS, OUT, overwrite=True)
    assert contents()["report.html"] == b"mine"


@pytest.mark.parametrize("name", ["labels.csv", "summary.json"])
def test_a_file_of_the_same_name_is_not_an_earlier_result(model, name):
    OUT.mkdir()
    (OUT / name).write_text("{}")
    with pytest.raises(vf.InputError, match="never replaced"):
        vf.write_predictions(model, VIEWS, OUT, overwrite=True)
    assert contents() == {name: b"{}"}


def test_a_full_disk_leaves_nothing(model, monkeypatch):
    def fail(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(folder, "save", fail)
    with pytest.raises(vf.InputError, match="No space left"):
        vf.write_results(model, VIEWS, "new/nested")
    assert not list(Path().iterdir())


@pytest.mark.parametrize("moves", [3, 8])
def test_ctrl_c_between_two_moves_restores_the_earlier_result(model, monkeypatch, moves):
    vf.write_results(model, VIEWS, OUT, title="first")
    before, replace, count = contents(), Path.replace, iter(range(100))

    def interrupted(source, target):
        replace(source, target)
        if next(count) == moves:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        vf.write_results(model, VIEWS, OUT, title="second", overwrite=True)
    assert contents() == before


def test_unusable_places_are_refused_in_advance():
    Path("labels.csv").write_text("the truth")
    with pytest.raises(vf.InputError, match="is an input"):
        check_output(".", RESULT_FILES, True, inputs=["labels.csv"])
    with pytest.raises(vf.InputError, match="could not be written"):
        check_output("labels.csv/out", RESULT_FILES, False)


def test_predictions_never_replace_a_model(model):
    vf.write_results(model, VIEWS, OUT)
    with pytest.raises(vf.InputError, match="holds a fitted model"):
        vf.write_predictions(model, VIEWS, OUT, overwrite=True)
    summary = vf.write_predictions(model, VIEWS[:1], "new")
    assert sorted(row["size"] for row in summary["clusters"]) == [0, 0, 1]
    assert list(pd.read_csv("new/labels.csv")["cluster"]) == [model.labels_[0]]


def test_the_methods_paragraph_follows_the_model(tmp_path):
    tissue = vf.datasets.make_tissue(600, 3)
    batch = np.arange(600) % 2
    views = vf.Views(
        {"genes": tissue.tables[0] + batch[:, None]}, batch=batch, coordinates=tissue.coordinates
    )
    text = vf.methods_text(vf.ViewFuse(random_state=7).fit(views))
    for part in (
        "genes (50 features, read as",
        "contrasts within the batches",
        "spatial neighbours",
        "was chosen",
        "seed was 7",
    ):
        assert part in text
    model = vf.SNF(3, scale=0.4).fit(vf.datasets.make_views(90, 3, absent=0.2))
    text = vf.methods_text(model)
    for part in ("network fusion", "scale=0.4", "five nearest", "set beforehand", vf.__version__):
        assert part in text
    assert "batch" not in text
    vf.save(model, tmp_path / "model.npz")
    assert "scale=0.4" in vf.methods_text(vf.load(tmp_path / "model.npz"))
