"""Views in the forms that the solvers and their plain transcriptions take."""

import numpy as np

import viewfuse as vf
from viewfuse._runtime.types import as_dense
from viewfuse.fitting.preparation import scale_views
from viewfuse.preprocess.recipes import NON_NEGATIVE, STANDARD

PRESETS = {vf.MVDALENMF: NON_NEGATIVE, vf.LRELAMVSC: STANDARD, vf.MVCGE: STANDARD}


def prepared(views, estimator, k=2):
    """Each view as the estimator scales it: float32, and sparse if mostly zero."""
    reduced = estimator(k)._reduce(views)
    tables = scale_views(reduced, PRESETS[estimator], k).tables
    return list(map(reduced.sample.in_given_order, tables))


def dense(matrices):
    """Dense float64 copies."""
    return [np.array(as_dense(matrix), float) for matrix in matrices]
