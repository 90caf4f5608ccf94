"""An ordinary table and a column of text, from the command line."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.data.posts import TOPICS, make_posts
from viewfuse.report.wording import printable

LONG_NAME = "Hours of use in the last three months"


@pytest.fixture
def posts():
    table = make_posts(90)
    table[LONG_NAME] = 10 * (np.arange(90) % 3) + np.random.default_rng(0).random(90)
    table["plan"] = np.resize(["basic", "<b>plus</b>", "family"], 90)
    table.to_csv("posts.csv", index=False)
    return table


def test_the_terminal_and_the_report_lead_with_profiles(run, posts):
    shown = run("cluster posts.csv --truth topic -k 3 -o out", draw=True).stdout
    summary = json.loads(Path("out/summary.json").read_text())
    page = Path("out/report.html").read_text("utf-8")
    first = summary["clusters"][0]
    assert first["key_words"][0]["word"] in " ".join(TOPICS.values())
    assert first["highlights"][0] in shown.splitlines()[3]
    assert LONG_NAME in shown
    lead = page[: page.index("<h2>The clusters")]
    assert first["typical"][0]["description"].split(";")[0] in lead
    assert ("&lt;b&gt;plus" in lead, "<b>plus" in page) == (True, False)


def test_predict_reads_one_new_row_as_the_model_did(run, posts):
    run("cluster posts.csv --exclude topic --group use=Hours* --text text -k 3 -o out")
    assert list(json.loads(Path("out/summary.json").read_text())["view_weights"]) == [
        *("use", "posts", "text")
    ]
    posts[4:5].to_csv("new.csv", index=False)
    run("predict out new.csv -o new")
    assert (
        pd.read_csv("new/labels.csv")["cluster"][0] == pd.read_csv("out/labels.csv")["cluster"][4]
    )


def test_a_group_needs_a_name(run, posts):
    assert "VIEW=COLUMN" in run("cluster posts.csv --group plan -o out", code=1).stderr


def test_long_names_end_early():
    assert printable("InternetService=Fiber optic cable", 29) == "InternetService=Fiber optic…"
    assert printable("ENSG00000141510", 8) == "ENSG000…"


@pytest.mark.parametrize("options", ["", "--method snf -k 3", "--batch site -k 3"])
def test_rows_without_values_have_the_label_minus_one(run, posts, options):
    posts.loc[[5, 50], ["text", LONG_NAME, "plan"]] = None
    posts.assign(site=np.resize(["a", "b"], 90)).to_csv("posts.csv", index=False)
    excluded = "" if "site" in options else "--exclude site"
    result = run(f"cluster posts.csv --truth topic {options} {excluded} -o out", draw=True)
    labels = pd.read_csv("out/labels.csv")["cluster"]
    assert np.flatnonzero(labels == -1).tolist() == [5, 50]
    assert (
        sum(row["size"] for row in json.loads(Path("out/summary.json").read_text())["clusters"])
        == 88
    )
    for shown in (result.stdout, Path("out/report.html").read_text("utf-8")):
        assert "2 samples have no cluster" in shown
    assert (
        "2 samples have no cluster"
        in run(f"predict out posts.csv {'--batch site' * (not excluded)} -o new").stdout
    )
