"""Views in the forms that the solvers and their plain transcriptions take."""

import numpy as np

from viewfuse._runtime.types import as_dense
from viewfuse.preprocess.kinds import spec_of
from viewfuse.preprocess.scaling import fit_scaling


def prepared(views, estimator):
    """Each view as the estimator scales it: float32, and sparse if mostly zero."""
    return [
        fit_scaling(table, spec_of(table), estimator.preset, name).table
        for name, table in zip(views.names, views.tables, strict=True)
    ]


def dense(matrices):
    """Dense float64 copies."""
    return [np.array(as_dense(matrix), float) for matrix in matrices]
