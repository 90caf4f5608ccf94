from functools import partial

import pytest

from viewfuse.fitting import preparation
from viewfuse.methods import METHODS
from viewfuse.methods.mvcge.graph import SparseGraph

QUICK = {
    "mvdale-nmf": {"layers": (16, 8), "pretrain_iter": 30, "max_iter": 10},
    "mvcge": {"max_iter": 5},
    "multi-nmf": {"tol": 1e-4, "max_iter": 3},
}


@pytest.fixture(params=METHODS, scope="session")
def estimator(request):
    """Each registered estimator in turn, with settings that keep small fits quick."""
    return partial(METHODS[request.param], **QUICK.get(request.param, {}))


@pytest.fixture
def equal_prior(monkeypatch):
    """MVCGE without the prior view weights, which come from outside its equations."""
    build = SparseGraph.__init__
    monkeypatch.setattr(SparseGraph, "__init__", lambda *given: build(*given[:-1], prior=None))


@pytest.fixture
def equal_support(equal_prior, monkeypatch):
    """As `equal_prior`, and without the weights of the columns."""
    monkeypatch.setattr(preparation, "SUPPORT_POWER", 0)
