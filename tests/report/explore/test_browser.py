"""These drive the page in Chromium, and skip without it."""

import csv
import json
import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright
from typer.testing import CliRunner

import viewfuse as vf
from viewfuse.cli.commands import app
from viewfuse.io.tables.cells import escape_cell
from viewfuse.report import folder

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium")

SCRIPT = "</script><script>alert(1)</script>"
FEATURE = "<img src=x onerror=alert(1)>"
IDS = ["=1+1", '<b>"a",b', *(f"S{row}" for row in range(2, 240))]
TYPES = np.arange(240) % 6  # three pairs of like types


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def open_page(browser, monkeypatch):
    """Opens a result's page. In the end, it must have asked for nothing and logged no error."""
    monkeypatch.setattr(folder, "render", lambda *_: "")
    context = browser.new_context(viewport={"width": 1280, "height": 650})
    context.set_default_timeout(15_000)
    faults, opened = [], set()
    context.on("request", lambda request: request.url in opened or faults.append(request.url))
    context.on("console", lambda line: line.type == "error" and faults.append(line.text))
    context.on("weberror", lambda error: faults.append(error.error))
    context.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))

    def open_page(result):
        address = Path(result, "explore.html").resolve().as_uri()
        opened.add(address)
        page = context.new_page()
        page.goto(address)
        page.wait_for_selector(".annotation")
        return page

    yield open_page
    context.close()
    assert not faults


def run(*arguments):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output


@pytest.fixture(autouse=True)
def _with_three_levels(monkeypatch):
    """Which levels a fit offers is not the subject here."""
    fit = vf.ViewFuse.fit

    def fit_with_levels(model, views):
        model.model_ = replace(fit(model, views).model_, levels=(3, 6, 7))
        model._store_results(model._results)
        return model

    monkeypatch.setattr(vf.ViewFuse, "fit", fit_with_levels)


def cluster(result):
    """Returns labels.csv."""
    centres = np.hstack([12 * np.eye(3).repeat(2, axis=0), 4 * np.eye(6)]).repeat(2, axis=1)
    values = np.random.default_rng(0).normal(centres[TYPES], 0.6).round(2)
    names = [FEATURE, *(f"gene{column}" for column in range(1, 18))]
    pd.DataFrame(values, pd.Index(IDS, name="id"), names).to_csv("cells.csv")
    pd.DataFrame({"id": IDS, "site": ["<i>north", "south"] * 120}).to_csv("sites.csv", index=False)
    run("cluster", "cells.csv", "--covariates", "sites.csv", "-k", "6", "-o", result)
    return pd.read_csv(Path(result, "labels.csv"))


def on_screen(page):
    """Where each sample is drawn, in the order of `IDS`."""
    places = page.evaluate(
        """() => {
            const map = document.getElementById("map");
            const { data: [dots], layout } = map;
            const box = map.getBoundingClientRect();
            const share = (value, { range: [low, high] }) => (value - low) / (high - low);
            return dots.x.map((x, at) => [
                box.left + box.width * share(x, layout.xaxis),
                box.bottom - box.height * share(dots.y[at], layout.yaxis),
            ]);
        }"""
    )
    return pd.DataFrame(places, shown_ids(page)).loc[IDS].to_numpy()


def shown_ids(page):
    return json.loads(page.locator("#data").text_content())["ids"]


def dot_colours(page):
    """In the order of `IDS`."""
    colours = page.evaluate("document.getElementById('map').data[0].marker.color")
    return pd.Series(colours, shown_ids(page))[IDS]


def download(page):
    """Returns the rows of the sheet."""
    with page.expect_download() as started:
        page.get_by_role("button", name="Download answers").press("Enter")
    sheet = Path(started.value.suggested_filename)
    started.value.save_as(sheet)
    return list(csv.reader(sheet.read_text("utf-8-sig").splitlines()))


def download_and_teach(page):
    """Returns the rows of the sheet, and the folder that the command wrote."""
    rows = download(page)
    program, *arguments = shlex.split(page.locator("#command").text_content())
    assert program == "viewfuse"
    run(*arguments)
    return rows, Path(arguments[-1])


def test_look_at_clusters_name_them_and_teach(open_page):
    labels = cluster("it's here")
    page = open_page("it's here")
    details, search = page.locator("#details"), page.get_by_role("searchbox")
    expect(page.locator("header")).to_contain_text("holds each sample's ID and values")

    places = on_screen(page)
    page.mouse.move(*places[1])
    # Dots overlap, and a redraw may pick a neighbour. So the tooltip is read once.
    title, _, facts = page.get_by_role("tooltip").text_content().partition("Cluster ")
    hovered = IDS.index(title)
    assert np.linalg.norm(places[hovered] - places[1]) < 10
    own, value = labels.iloc[hovered], pd.read_csv("cells.csv")[FEATURE][hovered]
    assert facts.startswith(f"{own.cluster}, confidence")
    assert f"{FEATURE}: {value:g}" in facts

    page.keyboard.press("/")
    page.keyboard.type('<B>"a\n')
    expect(details.get_by_role("heading")).to_have_text(IDS[1])
    search.fill("<img")
    search.press("Enter")
    expect(page.locator("#legend b")).to_have_text(FEATURE)
    reds = dot_colours(page).str.extract(r"(\d+)")[0].astype(int)  # high values are dark
    assert reds[TYPES < 2].max() < reds[TYPES >= 2].min()
    page.get_by_label("Colour").select_option("site")
    expect(page.locator("#legend")).to_contain_text("<i>north")
    page.get_by_label("Colour").select_option("Cluster")

    fitted = dot_colours(page)
    assert fitted.groupby(TYPES).nunique().tolist() == [1] * 6
    page.get_by_label("Level").select_option("3")
    expect(page.locator("#cluster-list li")).to_have_count(3)
    coarse = dot_colours(page)
    assert (coarse.nunique(), (coarse == fitted).mean()) == (3, 0.5)
    page.get_by_label("Level").select_option("6")
    page.locator("#cluster-list button").nth(own.cluster).press("Enter")
    expect(details).to_contain_text(f"Cluster {own.cluster}40 samples")
    expect(details.get_by_role("button", name=FEATURE, exact=True)).to_be_visible()

    names = [SCRIPT, 'say "é", twice', "=1+1", "=1+1", "'-x"]
    for number, name in enumerate(names):
        page.get_by_label(f"Name of cluster {number}").fill(name)
    page.get_by_label("Name of cluster 5").fill("Unknown")
    expect(page.get_by_role("status")).to_contain_text("counts as no name")
    page.close()
    page = open_page("it's here")
    expect(page.get_by_label("Name of cluster 0")).to_have_value(SCRIPT)
    expect(page.locator("#cluster-list li").nth(2)).to_contain_text("Merges with 3")
    expect(page.locator(".annotation", has_text=SCRIPT[:20])).to_have_count(1)
    assert dot_colours(page).nunique() == 5

    rows, taught = download_and_teach(page)
    assert rows[0] == ["id", "cluster", "answer"]
    assert rows[1:] == [["", str(number), escape_cell(name)] for number, name in enumerate(names)]
    summary = json.loads((taught / "summary.json").read_text())
    assert summary["names"] == [*dict.fromkeys(names), "4"]
    assert summary["clusters"][2]["size"] == 80
    expect(open_page(taught).locator("#cluster-list b").first).to_have_text(SCRIPT)


def test_name_samples_by_lasso_question_and_level(open_page):
    result = cluster("first")
    page = open_page("first")

    lassoed = [sample for sample, kind in zip(IDS, TYPES, strict=True) if kind == 0]
    places = on_screen(page)[TYPES == 0]
    (left, top), (right, bottom) = places.min(axis=0) - 25, places.max(axis=0) + 25
    page.get_by_role("button", name="Lasso").click()
    page.mouse.move(left, top)
    page.mouse.down()
    for corner in (right, top), (right, bottom), (left, bottom), (left, top):
        page.mouse.move(*corner, steps=2)
    page.mouse.up()
    expect(page.locator("#details h2")).to_have_text("40 samples")
    page.keyboard.type("@ring")

    asked = pd.read_csv("first/questions.csv").query("cluster == @result.cluster[1]")["id"].iloc[0]
    page.get_by_label(f"Answer for {asked}", exact=True).fill("asked")

    rows, taught = download_and_teach(page)
    assert {row[0] for row in rows if row[2] == "'@ring"} == set(map(escape_cell, lassoed))
    names = pd.read_csv(taught / "labels.csv")["name"]
    assert [set(names[kind == TYPES]) for kind in range(2)] == [{"'@ring"}, {"asked"}]

    page.get_by_role("button", name="Remove the name @ring").click()
    page.get_by_label(f"Answer for {asked}", exact=True).fill("")
    page.get_by_label("Level").select_option("3")
    page.locator("#cluster-list input").first.fill("union")
    page.get_by_label("Level").select_option("7")
    expect(page.locator("#cluster-list li")).to_have_count(7)
    page.get_by_label(re.compile(r"Name of cluster \d\.2")).fill("part")
    rows = download(page)[1:]
    in_union = result.query("level_3 == 0")["cluster"]
    assert {int(row[1]) for row in rows if row[2] == "union"} == set(in_union)
    in_part = result["sample"][result["level_7"] == 6]  # the smallest
    assert {row[0] for row in rows if row[1:] == ["", "part"]} == set(in_part)
    assert {row[2] for row in rows} == {"union", "part"}
