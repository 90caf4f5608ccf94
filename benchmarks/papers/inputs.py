"""Views in the forms that the solvers and their plain transcriptions take."""

import numpy as np
from scipy import sparse

from viewfuse.prepare import PRESETS, Preparation, kind_of


def prepared(views, method):
    """Each view as the method's estimator scales it: float32, and sparse if mostly zero."""
    return [
        Preparation.fit(table, PRESETS[method][kind_of(table)], name)[1]
        for name, table in zip(views.names, views.tables, strict=True)
    ]


def dense(matrices):
    """Dense float64 copies."""
    return [np.array(m.toarray() if sparse.issparse(m) else m, float) for m in matrices]
