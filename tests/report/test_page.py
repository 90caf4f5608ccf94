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
    found = vf.search(vf.LRELAMVSC(), views, {"whiten": [0, 0.5]}, truth=views.truth)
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


def test_noise_is_not_reported_as_clusters(tmp_path):
    noise = list(np.random.default_rng(0).normal(size=(2, 200, 20)))
    vf.write_results(vf.ViewFuse().fit(noise), noise, tmp_path)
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
