import matplotlib as mpl
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.datasets import load_digits
from sklearn.manifold import TSNE, trustworthiness
from sklearn.neighbors import NearestNeighbors

import viewfuse as vf
from viewfuse import plots
from viewfuse.data.sampling import stratified_rows
from viewfuse.report.tsne import map_points

NAME = r"$\x$"  # Matplotlib fails on this if it reads it as mathematics
DATA = vf.datasets.make_views(150, 3, (4, 8), proportions=(3, 2, 1), absent=0.1)
VIEWS = vf.Views(DATA.tables, names=[NAME, "b"], features=[[f"{NAME}{f}" for f in range(4)], None])
TRUTH = np.array([NAME, "_b", None])[DATA.truth]
COVARIATES = {NAME: TRUTH, "age": np.linspace(20, 80, 150)}
WITH_NAMES = "by class, markers, weights, confusion, all markers, variance, survival, scores"
PLOTS = {
    "embedding": lambda found, ax: plots.embedding(found.model, ax=ax),
    "by value": lambda found, ax: plots.embedding(found.model, found.model.confidence_, ax=ax),
    "by class": lambda found, ax: plots.embedding(found.model, TRUTH, ax=ax),
    "markers": lambda found, ax: plots.markers(found.model, VIEWS, ax=ax),
    "weights": lambda found, ax: plots.view_weights(found.model, ax=ax),
    "k": lambda found, ax: plots.k_curve(found.model, ax=ax),
    "convergence": lambda found, ax: plots.convergence(found.model, ax=ax),
    "graph": lambda found, ax: plots.consensus_graph(found.model, ax=ax),
    "confusion": lambda found, ax: plots.confusion(TRUTH, found.model.labels_, ax=ax),
    "all markers": lambda found, ax: plots.heat_map(found.model, VIEWS, COVARIATES, ax=ax),
    "silhouettes": lambda found, ax: plots.silhouettes(found.model, ax=ax),
    "variance": lambda found, ax: plots.variance(vf.components(found.model, VIEWS), ax=ax),
    "survival": lambda _, ax: plots.survival(vf.survival([NAME, "b"], [1, 2], [1, 0]), ax=ax),
    "projection": lambda found, ax: plots.embedding(
        found.model, points=found.model.projection_, ax=ax
    ),
    "scores": lambda _, ax: plots.scores(vf.benchmark({NAME: "snf"}, {NAME: DATA}, 2), ax=ax),
    "sensitivity": lambda found, ax: plots.sensitivity(found, ax=ax),
}


@pytest.fixture(scope="module")
def found():
    return vf.search(vf.MVCGE(), VIEWS, {"n_neighbors": [12, 5]})


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.mark.parametrize("name", PLOTS)
def test_plots_draw_on_the_given_axes_with_names_as_text(name, found, ax, tmp_path):
    before = dict(dict.items(mpl.rcParams))
    assert PLOTS[name](found, ax) is ax
    assert ax.has_data()
    assert ax.figure.axes == [ax]
    plots.save(ax, tmp_path / "plot.svg")
    picture = (tmp_path / "plot.svg").read_text()
    assert "<text" in picture
    assert (f">{NAME}" in picture) == (name in WITH_NAMES.split(", "))
    assert dict(dict.items(mpl.rcParams)) == before


def test_new_figures_save_editable_pdf(found, tmp_path):
    figure = plots.view_weights(found.model).figure
    figure.savefig(tmp_path / "plot.pdf")
    pyplot.close(figure)
    assert b"/FontFile2" in (tmp_path / "plot.pdf").read_bytes()


def test_a_cluster_has_one_colour_in_all_plots(found, ax):
    dots = plots.embedding(found.model, ax=ax).collections[0].get_facecolors()[:, :3]
    colours, counts = np.unique(dots, axis=0, return_counts=True)
    strip = plots.consensus_graph(found.model, ax=Figure().add_subplot()).collections[0]
    assert_allclose(colours[np.argsort(-counts)], strip.get_facecolors()[:, :3])


def test_the_map_keeps_many_clusters_apart():
    labels = np.arange(900) % 30
    points = np.eye(30)[labels] + np.random.default_rng(0).normal(0, 0.12, (900, 30))
    nearest = NearestNeighbors(n_neighbors=5).fit(map_points(points)).kneighbors()[1]
    assert (labels[nearest] == labels[:, None]).mean() > 0.97


def test_the_map_keeps_neighbours_as_well_as_scikit_learns():
    points = load_digits().data[np.random.default_rng(0).permutation(1797)[:500]]
    ours, theirs = map_points(points), TSNE(random_state=0).fit_transform(points)
    assert trustworthiness(points, ours) > trustworthiness(points, theirs) - 0.01


@pytest.mark.parametrize("points", [np.eye(2), np.ones((50, 3)), np.arange(9.0)[:, None]])
def test_the_map_takes_degenerate_points(points):
    assert np.isfinite(map_points(points.astype(np.float32))).all()


def test_a_rare_cluster_is_among_the_plotted_samples():
    labels = np.repeat([0, 1], [200_000, 15])
    rows = stratified_rows(vf.Views([labels[:, None]]), labels, 1000)
    assert labels[rows].sum() == 15
    assert len(set(rows)) == len(rows) < 1100


def test_plots_say_what_a_model_lacks(ax):
    model = vf.ViewFuse(3).fit(VIEWS)
    for plot, message in [(plots.k_curve, "was given"), (plots.convergence, "no objective")]:
        with pytest.raises(vf.InputError, match=message):
            plot(model, ax=ax)


def test_sensitivity_shows_means_over_seeds_and_other_parameters(ax):
    views = vf.datasets.make_views(90, 4, (8, 8), separation=0.8)
    grid = {"energy_weight": [0.5, 2], "whiten": [0, 1], "n_reduced": [3, 6]}
    found = vf.search(vf.LRELAMVSC(4), views, grid, truth=views.truth, seeds=2)
    runs = [
        vf.LRELAMVSC(4, energy_weight=2, whiten=0, n_reduced=width, random_state=seed).fit(views)
        for width in (3, 6)
        for seed in (0, 1)
    ]
    expected = np.mean([vf.metrics.score(views.truth, run.labels_)["nmi"] for run in runs])
    plots.sensitivity(found, "energy_weight", "whiten", measure="nmi", ax=ax)
    assert ax.images[0].get_array()[0, 1] == pytest.approx(expected)


def test_each_kind_of_view_is_drawn_in_its_own_way(ax):
    rng, group = np.random.default_rng(0), np.arange(120)[:, None] % 2
    tables = {
        "mutations": (rng.random((120, 12)) < 0.2 + 0.6 * group * (np.arange(12) < 4)) * 1,
        "copies": np.clip(rng.integers(-2, 2, (120, 12)) + group, -2, 2),
        "methylation": rng.beta(1 + 3 * group, 2, (120, 12)),
        "expression": rng.normal(3 * group, 1, (120, 12)),
    }
    plots.heat_map(vf.ViewFuse(2).fit(tables), tables, ax=ax)
    assert [image.get_clim() for image in ax.images] == [(0, 1), (-2, 2), (0, 1), (-2.5, 2.5)]
    assert ax.images[0].get_cmap().N == 2


def test_the_numbers_at_risk_stand_under_their_ticks(ax):
    time = np.arange(1.0, 41)
    plots.survival(vf.survival(np.zeros(40, int), time, np.ones(40)), ax=ax)
    counts = {text.xy[0]: int(text.get_text()) for text in ax.texts if text.get_text().isdigit()}
    assert counts == {tick: (time >= tick).sum() for tick in ax.get_xticks()}


@pytest.mark.parametrize(
    ("k", "bands", "n_bands"), [(2, None, 2), (2, False, 0), (5, None, 0), (5, True, 5)]
)
def test_survival_bands_are_drawn_for_few_curves_or_when_asked(k, bands, n_bands):
    found = vf.survival(np.arange(200) % k, np.arange(200), np.arange(200) % 7 > 0)
    shaded = plots.survival(found, bands=bands).collections
    assert len(shaded) == n_bands
    for band, (_, curve) in zip(shaded, found.curves.groupby("cluster"), strict=False):
        heights = band.get_paths()[0].vertices[:, 1]
        assert heights.min() == curve.survival_low.min()
        assert curve.survival_high.min() in heights
