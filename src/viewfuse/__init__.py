"""Multi-view clustering: group samples that several feature tables describe."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from viewfuse import datasets as datasets
    from viewfuse import metrics as metrics
    from viewfuse.errors import InputError as InputError
    from viewfuse.insight.comparison import compare as compare
    from viewfuse.insight.covariates import association as association
    from viewfuse.insight.features import markers as markers
    from viewfuse.insight.findings import explain as explain
    from viewfuse.insight.trust import stability as stability
    from viewfuse.insight.trust import view_support as view_support
    from viewfuse.insight.tuning import search as search
    from viewfuse.io.model import load as load
    from viewfuse.io.model import save as save
    from viewfuse.io.read import read_covariates as read_covariates
    from viewfuse.io.read import read_views as read_views
    from viewfuse.io.results import write_predictions as write_predictions
    from viewfuse.io.scverse import annotate as annotate
    from viewfuse.methods import LRELAMVSC as LRELAMVSC
    from viewfuse.methods import MVCGE as MVCGE
    from viewfuse.methods import MVDALENMF as MVDALENMF
    from viewfuse.methods import ViewFuse as ViewFuse
    from viewfuse.report import plots as plots
    from viewfuse.report.folder import write_results as write_results
    from viewfuse.views import Views as Views

# Names load on first use, so that `viewfuse --help` imports no numerical library.
_HOMES = {
    "InputError": "errors",
    "LRELAMVSC": "methods",
    "MVCGE": "methods",
    "MVDALENMF": "methods",
    "ViewFuse": "methods",
    "Views": "views",
    "annotate": "io.scverse",
    "association": "insight.covariates",
    "compare": "insight.comparison",
    "explain": "insight.findings",
    "load": "io.model",
    "markers": "insight.features",
    "read_covariates": "io.read",
    "read_views": "io.read",
    "save": "io.model",
    "search": "insight.tuning",
    "stability": "insight.trust",
    "view_support": "insight.trust",
    "write_predictions": "io.results",
    "write_results": "report.folder",
}
_MODULES = {"datasets": "datasets", "metrics": "metrics", "plots": "report.plots"}

__all__ = [*_HOMES, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"viewfuse.{_HOMES[name]}"), name)
    if name in _MODULES:
        return import_module(f"viewfuse.{_MODULES[name]}")
    if name == "__version__":
        return import_module("importlib.metadata").version("viewfuse")
    raise AttributeError(f"module 'viewfuse' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
