from functools import partial

import pytest

import viewfuse as vf

QUICK = {
    "viewfuse": vf.ViewFuse,
    "mvdale-nmf": partial(vf.MVDALENMF, layers=(16, 8), pretrain_iter=30, max_iter=10),
    "lre-lamvsc": vf.LRELAMVSC,
    "mvcge": partial(vf.MVCGE, max_iter=5),
}


@pytest.fixture(params=QUICK, scope="session")
def estimator(request):
    """Each of the four estimators in turn, with settings that keep small fits quick."""
    return QUICK[request.param]
