"""The four estimators: each a thin class over a solver of plain array functions."""

from viewfuse.methods.core.base import MultiViewClustering
from viewfuse.methods.default.estimator import ViewFuse
from viewfuse.methods.lre.estimator import LRELAMVSC
from viewfuse.methods.mvcge.estimator import MVCGE
from viewfuse.methods.mvdale.estimator import MVDALENMF

METHODS: dict[str, type[MultiViewClustering]] = {
    method.method_name: method for method in (ViewFuse, MVDALENMF, LRELAMVSC, MVCGE)
}

__all__ = ["LRELAMVSC", "METHODS", "MVCGE", "MVDALENMF", "MultiViewClustering", "ViewFuse"]
