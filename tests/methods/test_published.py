"""The published methods and the baselines: live parameters, memory, and accuracy."""

import tracemalloc
from functools import cache

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import viewfuse as vf
from benchmarks.common import evaluate, fitting, load
from viewfuse import datasets
from viewfuse.methods.base import MultiViewClustering

VIEWS = datasets.make_views(120, 4, (12, 20, 8), separation=1.0)
QUICK = {
    vf.MVDALENMF: {"layers": (10, 5), "pretrain_iter": 10, "max_iter": 5},
    vf.MultiNMF: {"tol": 1e-3, "max_iter": 10},
}
OTHER_VALUES = {
    vf.MVDALENMF: {
        "layers": [(10, 7, 5), (5,)],
        "error_correction": [1],
        "graph_weight": [0],
        "repulsion": [False],
        "weighting": ["equal", "paper"],
        "gamma": [4],
        "n_neighbors": [9],
        "graphs": ["views", "joined"],
        "pretraining": ["per-view"],
        "init": ["random"],
        "assign_labels": ["spectral"],
        "pretrain_iter": [0],
        "max_iter": [0],
    },
    vf.LRELAMVSC: {
        "n_components": [3],
        "n_reduced": [5],
        "whiten": [0, 1],
        "energy_weight": [0.5, 2],
        "rank_penalty": [0],
        "error_threshold": [0.2, np.inf],
        "temperature": [0.1, np.inf],
        "solver": ["alm"],
        "assign_labels": ["spectral"],
        "tol": [0.1],
        "max_iter": [1],
    },
    vf.MVCGE: {
        "n_neighbors": [5],
        "alpha": [0],
        "smoothness": [0],
        "convolution": [1],
        "whiten": [None, 1],
        "kernel": [],  # its other values take other input; see test_mvcge_forms.py
        "solver": ["dense"],
        "tol": [0.1],
        "max_iter": [0],
    },
    vf.SNF: {
        "n_neighbors": [5],
        "scale": [0.3],
        "scaling": ["viewfuse"],
        "weighting": ["agreement"],
        "max_iter": [1],
    },
    vf.CoRegSpectral: {
        "regularisation": [2],
        "scaling": ["viewfuse"],
        "weighting": ["agreement"],
        "n_neighbors": [5],
        "tol": [0.1],
        "max_iter": [1],
    },
    vf.MultiNMF: {
        "n_components": [7],
        "regularisation": [1],
        "scaling": ["viewfuse"],
        "weighting": ["agreement"],
        "tol": [0.1],
        "max_iter": [1],
    },
}
FLOORS = {
    vf.MVDALENMF: {"Handwritten": 94, "UCI": 95, "100Leaves": 88, "WebKB": 94},
    vf.LRELAMVSC: {"MSRC-v5": 90, "BBCSport": 94, "Reuters-1200": 63, "ORL": 86},
    vf.SNF: {"ORL": 81, "MSRC-v5": 73, "scGEM": 85},
    vf.CoRegSpectral: {"Handwritten": 88, "WebKB": 94},
    vf.MultiNMF: {"scGEM": 75},
    vf.MVCGE: {"BBCSport": 96, "UCI": 95, "ORL": 88, "ExtYale-rc": 50}
    | dict.fromkeys(("Tetra-100d", "Hepta-100d", "Chainlink-100d"), 99),
}


@cache
def fitted(estimator, **setting):
    return estimator(4, **QUICK.get(estimator, {}) | setting).fit(VIEWS)


@pytest.mark.parametrize("estimator", OTHER_VALUES)
def test_no_parameter_goes_untried(estimator):
    own = estimator().get_params().keys() - MultiViewClustering().get_params().keys()
    assert own == OTHER_VALUES[estimator].keys()


@pytest.mark.filterwarnings("ignore:Eq. 30 has collapsed")
@pytest.mark.parametrize(
    ("estimator", "name", "value"),
    [(e, name, v) for e, tried in OTHER_VALUES.items() for name in tried for v in tried[name]],
)
def test_each_parameter_has_an_effect(estimator, name, value):
    default, changed = fitted(estimator), fitted(estimator, **{name: value})
    if name == "assign_labels":
        assert (default.labels_ != changed.labels_).any()
    else:
        one, other = (model.embedding_ @ model.embedding_.T for model in (default, changed))
        assert np.abs(one - other).max() > 1e-4


@pytest.mark.parametrize("estimator", [each for each in OTHER_VALUES if each is not vf.SNF])
def test_nothing_of_size_n_by_n_is_allocated(estimator):
    n = 12_000
    views = datasets.make_views(n, 4, (6, 8))
    linear = {"n_neighbors": 20, "max_samples": n} if estimator is vf.CoRegSpectral else {}
    fitted(estimator)  # loading compiled code takes memory too
    tracemalloc.start()
    with threadpool_limits(1):  # each thread has its own work space
        estimator(4, **QUICK.get(estimator, {}) | linear).fit(views)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < n * n  # bytes: too few even for a boolean matrix


@pytest.mark.parametrize(("estimator", "name"), [(e, name) for e in FLOORS for name in FLOORS[e]])
def test_accuracy_floor(shared, estimator, name):
    scores = evaluate(fitting(estimator), shared / "data", name)
    assert scores["accuracy"] >= FLOORS[estimator][name]


@pytest.mark.parametrize(
    ("estimator", "name", "floor"),
    [(vf.MVDALENMF, "UCI", 0.93), (vf.LRELAMVSC, "BBCSport", 0.9), (vf.MVCGE, "UCI", 0.95)],
)
def test_held_out_samples_are_predicted(shared, estimator, name, floor):
    views, truth = load(shared / "data", name, seed=0)
    is_new = np.arange(len(views)) % 5 == 0
    model = estimator(len(np.unique(truth))).fit(views[~is_new])
    assert vf.metrics.score(truth[is_new], model.predict(views[is_new]))["accuracy"] >= floor


@pytest.mark.parametrize("name", ["MSRC-v5", "BBCSport", "UCI"])
def test_lre_discounts_noise_views_but_not_narrow_ones(shared, name):
    views, truth = load(shared / "data", name, seed=0)
    noise = np.random.default_rng(0).normal(size=(2, len(truth), 100))
    weights = vf.LRELAMVSC(len(np.unique(truth))).fit([*views.tables, *noise]).view_weights_
    assert weights[-2:].max() < 0.05
    assert weights[:-2].min() > 0.5 / len(views.names)


def test_a_noise_view_does_not_take_up_the_layers_of_mvdale(shared):
    views, truth = load(shared / "data", "BBCSport", seed=0)
    noise = np.random.default_rng(0).normal(size=(len(truth), 500))
    labels = vf.MVDALENMF(5).fit_predict([*views.tables, noise])
    assert vf.metrics.score(truth, labels)["accuracy"] >= 0.92


def test_mvcge_predicts_its_own_one_step_labels(shared):
    views, _ = load(shared / "data", "MSRC-v5", seed=0)
    model = vf.MVCGE(7).fit(views)
    for labels in (model.predict(views), model.embedding_.argmax(axis=1)):
        assert vf.metrics.score(model.indicators_.argmax(axis=1), labels)["accuracy"] >= 0.98
