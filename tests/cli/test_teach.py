import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import viewfuse as vf

NAMES = ["=basal", "Lumínal, $B$", "<b>007"]


@pytest.fixture
def truth():
    return pd.read_csv("truth.csv", index_col=0)["subtype"].map(dict(enumerate(NAMES)))


@pytest.fixture
def sheet(run, truth):
    """The first questions, filled in. The fit has too few clusters."""
    run("cluster rna.csv protein.csv -k 2 -o first --no-report")
    questions = pd.read_csv("first/questions.csv")
    assert questions["answer"].isna().all()
    return questions.assign(answer=questions["id"].map(truth))


def table(path):
    return pd.read_csv(path, dtype={"name": str}).replace({"name": {"'=basal": "=basal"}})


def summary(folder):
    return json.loads(Path(folder, "summary.json").read_text("utf-8"))


def test_rounds_of_questions_name_everything(run, sheet, truth):
    sheet.to_csv("first/questions.csv", index=False)
    result = run("teach first first/questions.csv -o second --figures svg", draw=True)
    assert "learned from 6 answers" in result.stdout
    assert "<b>007" in result.stdout
    labels = table("second/labels.csv").set_index("sample")
    assert (labels["name"] == truth).all()
    assert "'=basal" in Path("second/labels.csv").read_text("utf-8")
    assert set(table("second/markers.csv")["name"]) == set(summary("second")["names"]) == set(NAMES)
    assert "Labels for 6 samples" in summary("second")["methods"]
    assert "<b>007" not in Path("second/report.html").read_text("utf-8")
    for figure in ("map", "markers", "silhouettes"):
        assert "Lumínal, $B$" in Path(f"second/figure-{figure}.svg").read_text("utf-8")

    later = table("second/questions.csv")
    assert not set(later["id"]) & set(sheet["id"])
    later.assign(answer=later["name"])[:3].to_csv("later.csv", index=False)
    run("teach second later.csv -o third --no-report")
    assert table("third/labels.csv")["answered"].sum() == 9
    run("predict third rna.csv -o new")
    assert np.mean(table("new/labels.csv").set_index("sample")["name"] == truth) > 0.95


@pytest.mark.parametrize(
    "save",
    [
        lambda sheet: sheet.to_csv("a.csv", sep=";", encoding="cp1252", index=False),
        lambda sheet: sheet.to_csv("a.txt", sep="\t", encoding="utf-16", lineterminator="\r\n"),
        lambda sheet: sheet.replace("=basal", "'=basal").to_excel("a.xlsx", startrow=2, startcol=1),
        lambda sheet: Path("a.csv").write_text(
            "My answers,,\n\n" + sheet.rename(columns=str.upper)[::-1].to_csv() + ",,,\n",
            "utf-8-sig",
        ),
        lambda sheet: sheet[["id", "answer"]].to_csv(
            "a.csv", header=["sample", "type"], index=False
        ),
    ],
)
def test_sheets_are_read_as_people_save_them(run, sheet, save):
    save(sheet)
    run(f"teach first {next(Path().glob('a.*'))} -o second --no-report")
    labels = table("second/labels.csv").set_index("sample")
    assert labels["name"][labels["answered"]].to_dict() == dict(sheet[["id", "answer"]].to_numpy())


def test_clusters_are_named_and_merged_alone_or_beside_samples(run):
    run("cluster rna.csv protein.csv -k 3 -o first --no-report")
    before = table("first/labels.csv")
    Path("names.csv").write_text("cluster,name\n0,A\n1,007\n2,A\n")
    run("teach first names.csv -o second", draw=True)
    assert table("second/labels.csv")["name"].tolist() == [
        ["A", "007", "A"][c] for c in before["cluster"]
    ]
    sample = before["sample"][before["cluster"] == 2].iloc[0]
    Path("both.csv").write_text(f"id,cluster,answer\n,0,A\n,1,\n{sample},2,C\n")
    run("teach first both.csv -o third --no-report")
    names = (
        table("third/labels.csv")["name"].groupby(before["cluster"]).agg(lambda own: own.mode()[0])
    )
    assert (names[0], names[2], names[1].isdecimal()) == ("A", "C", True)


@pytest.mark.parametrize("answers", ["subtype", "truth.csv:subtype"])
def test_a_column_teaches(run, answers):
    rna, truth = (pd.read_csv(name, index_col=0) for name in ("rna.csv", "truth.csv"))
    rna.join(truth[:30]).to_csv("all.csv")
    run("cluster all.csv --truth subtype -k 2 -o first --no-report")
    assert "scores include" in run(f"teach first {answers} -o second --no-report").stdout
    assert table("second/labels.csv")["name"].tolist() == truth["subtype"].astype(str).tolist()


def test_obs_teaches_and_gets_the_names(run, data, truth):
    anndata = pytest.importorskip("anndata")
    known = pd.DataFrame({"kind": truth.where(np.arange(90) < 30).astype("category")})
    anndata.AnnData(data.tables[0], known).write_h5ad("cells.h5ad")
    run("cluster cells.h5ad -o first --no-report")
    run("teach first kind -o second --annotate --no-report")
    assert anndata.read_h5ad("second/annotated.h5ad").obs["viewfuse"].tolist() == truth.tolist()


@pytest.mark.parametrize(("ids", "typed"), [(None, "7.0"), ([f"{n:03}" for n in range(90)], "7")])
def test_row_numbers_and_ids_that_a_spreadsheet_has_changed(run, data, ids, typed):
    pd.DataFrame(data.tables[0], ids).add_prefix("x").to_csv(
        "x.csv", index=bool(ids), index_label="id"
    )
    run("cluster x.csv -k 3 -o first --no-report")
    Path("a.csv").write_text(f"id,cluster,answer\n{typed},0,seven\n")
    run("teach first a.csv -o second --no-report")
    assert np.flatnonzero(table("second/labels.csv")["answered"]).tolist() == [7]


def test_the_input_is_found_from_anywhere_and_must_be_the_same(run, tmp_path, monkeypatch):
    run("cluster rna.csv --truth truth.csv --covariates truth.csv -o first --no-report")
    Path("away").mkdir()
    monkeypatch.chdir("away")
    Path("a.csv").write_text("id,answer\nP1,A\n")
    run("teach ../first a.csv -o second --no-report")
    assert summary("second")["scores"]
    assert summary("second")["covariates"]

    pd.read_csv(tmp_path / "rna.csv")[1:].to_csv(tmp_path / "rna.csv", index=False)
    assert "has changed" in run("teach second a.csv -o third", 1).stderr
    shutil.move(tmp_path / "rna.csv", "moved.csv")
    assert "cannot be found" in run("teach second a.csv -o third", 1).stderr
    run("teach second a.csv moved.csv -o third --no-report")


def test_a_result_from_python_needs_its_input(run):
    views = vf.read_views("rna.csv")
    vf.write_results(vf.ViewFuse(3).fit(views), views, "first", report=False)
    Path("a.csv").write_text("id,answer\nP1,A\n")
    assert "does not record" in run("teach first a.csv -o second", 1).stderr
    run("teach first a.csv rna.csv -o second --no-report")


def test_bad_sheets_are_refused_and_answers_are_never_lost(run, sheet):
    for content, message in {
        "id,cluster,answer\nP1,0,A\nP999,0,B\n": "row 3 has the id 'P999'",
        "id,cluster,answer\nP1,0,A\nP1,0,B\n": "'P1' has two answers",
        "id,cluster,answer\n,0,A\n,0,B\n": "Cluster 0 has two names",
        "id,cluster,answer\n,9,A\n": "no cluster 9",
        "id,cluster,answer\n,,A\n": "neither an id nor a cluster",
        "id,cluster,answer\nP1,0,\n": "has no answers",
        "a,b,c\n1,2,3\n": "no header",
    }.items():
        Path("a.csv").write_text(content)
        assert message in run("teach first a.csv -o second", 1).stderr
    assert "no file of answers" in run("teach first typo.csv -o second", 1).stderr
    assert not Path("second").exists()
    sheet.to_csv("first/questions.csv", index=False)
    assert "your answers" in run("cluster rna.csv -o first --overwrite", 1).stderr


@pytest.mark.filterwarnings("default:.*two spellings")
def test_suspects_and_spellings_are_reported(run, sheet, truth):
    answers = truth[:30].rename("answer").rename_axis("id")
    wrong = next(name for name in NAMES if name != answers["P0"])
    answers["P0"], answers["P1"] = wrong, answers["P1"].upper()
    answers.to_csv("a.csv")
    result = run("teach first a.csv -o second --no-report")
    assert "two spellings" in result.stderr
    assert "look wrong: P0" in result.stdout
    assert summary("second")["suspects"] == [
        {"id": "P0", "answer": wrong, "suggestion": truth["P0"]}
    ]
