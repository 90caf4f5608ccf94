from functools import partial

import pytest

from viewfuse.methods import METHODS

QUICK = {
    "mvdale-nmf": {"layers": (16, 8), "pretrain_iter": 30, "max_iter": 10},
    "mvcge": {"max_iter": 5},
    "multi-nmf": {"tol": 1e-4, "max_iter": 3},
}


@pytest.fixture(params=METHODS, scope="session")
def estimator(request):
    """Each registered estimator in turn, with settings that keep small fits quick."""
    return partial(METHODS[request.param], **QUICK.get(request.param, {}))
