"""The estimators. Importing one here registers it, for the command line and the model file."""

from viewfuse.methods.base import MultiViewClustering as MultiViewClustering
from viewfuse.methods.default.estimator import ViewFuse as ViewFuse
from viewfuse.methods.lre.estimator import LRELAMVSC as LRELAMVSC
from viewfuse.methods.mvcge.estimator import MVCGE as MVCGE
from viewfuse.methods.mvdale.estimator import MVDALENMF as MVDALENMF

METHODS: dict[str, type[MultiViewClustering]] = {
    method.method_name: method for method in MultiViewClustering.__subclasses__()
}
