from base64 import b64decode
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest

import viewfuse as vf
from viewfuse.report import figures


class Page(HTMLParser):
    def __init__(self, folder):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.source = (folder / "report.html").read_text(encoding="utf-8")
        self.feed(self.source)
        pictures = [ElementTree.fromstring(b64decode(link.split(",")[1])) for link in self.links]
        self.picture_text = " ".join(text for svg in pictures for text in svg.itertext())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_page_is_offline_and_names_stay_text(tmp_path):
    data = vf.datasets.make_views(90, 3, (3, 5))
    features = ["<u>f</u>", "$x$", "基因\x1b[31m"]
    views = vf.Views(
        data.tables,
        names=['<u>"v', "{{ 7 * 7 }}"],
        ids=[f"<u>{row}" for row in range(90)],
        features=[features, None],
        truth=np.array(["<u>", "$y$", "c"])[data.truth],
        notes=["<u>note"],
    )
    # The number of clusters is given, as this is no test of its choice.
    found = vf.search(vf.LRELAMVSC(3), views, {"whiten": [0, 0.5]}, truth=views.truth)
    vf.write_results(found, views, tmp_path, title="<u>t", covariates={"<u>c": data.truth})
    page = Page(tmp_path)
    assert not page.tags & {"u", "script", "link"}
    assert all(link.startswith("data:") for link in page.links)
    assert "<h1>3 clusters in 90 samples</h1>" in page.source
    for text in ["<u>t", '<u>"v', "{{ 7 * 7 }}", "<u>note", "strongly follow <u>c", "optimistic"]:
        assert text in page.text
    for text in ["<u>f</u>", "$x$", r"基因\x1b[31m", "$y$", "objective", "tuned on labels"]:
        assert text in page.picture_text
    assert "\x1b" not in page.source


@pytest.mark.parametrize("k", ["auto", 3])
def test_noise_is_not_reported_as_clusters(k, tmp_path):
    noise = list(np.random.default_rng(0).normal(size=(2, 200, 20)))
    vf.write_results(vf.ViewFuse(k).fit(noise), noise, tmp_path)
    assert "<h1>No clear cluster structure" in Page(tmp_path).source


def test_the_page_stays_small_with_many_samples_and_clusters(tmp_path):
    views = vf.datasets.make_views(30_000, 100, (16,))
    vf.write_results(vf.ViewFuse(100, max_samples=1500).fit(views), views, tmp_path)
    assert len(Page(tmp_path).source) < 1_000_000


@pytest.mark.parametrize(("n", "k"), [(2, 2), (20, 1)])
def test_the_smallest_results_have_a_page(n, k, tmp_path):
    values = np.arange(n, dtype=float)[:, None]
    vf.write_results(vf.ViewFuse(k).fit(values), values, tmp_path)
    assert f"in {n} samples" in Page(tmp_path).text


def test_svg_figures_are_drawn_once_for_the_page_and_their_files(tmp_path, monkeypatch):
    drawn = []
    monkeypatch.setattr(figures, "_file", lambda plot, _: drawn.append(plot.name) or b"")
    views = vf.datasets.make_views(60, 2)
    vf.write_results(vf.ViewFuse(2).fit(views), views, tmp_path, figures="svg")
    assert len(drawn) == len(list(tmp_path.glob("*.svg"))) > 0


def test_the_first_screen_has_the_tissue_and_each_cluster_by_name_and_profile(tmp_path):
    tissue = vf.datasets.make_tissue(200, 2)
    depth = 10.0 * tissue.truth + np.random.default_rng(0).normal(size=200)
    views = vf.Views([depth[:, None]], features=[["depth"]], coordinates=tissue.coordinates)
    model = vf.ViewFuse(2).fit(views)
    deep = int(model.labels_[depth.argmax()])
    vf.write_results(model.rename({deep: "<u>deep"}), views, tmp_path)
    first_screen = Page(tmp_path).source.partition("<h2>")[0]
    assert 'alt="The samples at their coordinates' in first_screen
    row = next(row for row in first_screen.split("<tr>") if "&lt;u&gt;deep" in row)
    assert "Higher depth" in row


@pytest.mark.parametrize("shift", [0, 30])
def test_the_page_names_the_correction_and_what_survived_it(shift, tmp_path):
    data = vf.datasets.make_views(200, 3, (10,))
    batch = np.random.default_rng(0).integers(2, size=200)
    views = vf.Views([data.tables[0] + shift * batch[:, None]], batch=np.array(["a", "b"])[batch])
    model = vf.ViewFuse(3).fit(views)
    vf.write_results(model, views, tmp_path)
    text, chosen = " ".join(Page(tmp_path).text.split()), model.correction_
    assert f"Correction: {chosen.name}" in text
    assert ("No batch correction was applied" in text) == (not shift)
    if shift:
        assert f"corrected by {chosen.name}" in text
        assert all(f"{name}{share:.0%}" in text for name, share in chosen.retained.items())
