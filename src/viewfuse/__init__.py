"""Multi-view clustering: group samples that several feature tables describe."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from viewfuse import datasets as datasets
    from viewfuse import metrics as metrics
    from viewfuse.data import Views as Views
    from viewfuse.errors import InputError as InputError
    from viewfuse.errors import NewCohortWarning as NewCohortWarning
    from viewfuse.errors import NoStructureWarning as NoStructureWarning
    from viewfuse.explanation.components import components as components
    from viewfuse.explanation.covariates import association as association
    from viewfuse.explanation.covariates import crosstab as crosstab
    from viewfuse.explanation.descriptions import describe_samples as describe_samples
    from viewfuse.explanation.markers import markers as markers
    from viewfuse.explanation.profiles import profiles as profiles
    from viewfuse.explanation.support import view_support as view_support
    from viewfuse.explanation.survival import survival as survival
    from viewfuse.io.annotations import read_covariates as read_covariates
    from viewfuse.io.read import read_views as read_views
    from viewfuse.methods.baselines.coreg import CoRegSpectral as CoRegSpectral
    from viewfuse.methods.baselines.multi_nmf import MultiNMF as MultiNMF
    from viewfuse.methods.baselines.snf import SNF as SNF
    from viewfuse.methods.default.estimator import ViewFuse as ViewFuse
    from viewfuse.methods.lre.estimator import LRELAMVSC as LRELAMVSC
    from viewfuse.methods.mvcge.estimator import MVCGE as MVCGE
    from viewfuse.methods.mvdale.estimator import MVDALENMF as MVDALENMF
    from viewfuse.persistence.model_file import load as load
    from viewfuse.persistence.model_file import save as save
    from viewfuse.report import plots as plots
    from viewfuse.report.benchmarks import typeset as typeset
    from viewfuse.report.findings import explain as explain
    from viewfuse.report.folder import write_results as write_results
    from viewfuse.report.methods_text import methods_text as methods_text
    from viewfuse.report.scverse import annotate as annotate
    from viewfuse.report.tables import write_predictions as write_predictions
    from viewfuse.selection.benchmarking import benchmark as benchmark
    from viewfuse.selection.benchmarking import summarise as summarise
    from viewfuse.selection.comparison import compare as compare
    from viewfuse.selection.search import search as search
    from viewfuse.selection.stability import resample as resample
    from viewfuse.selection.stability import stability as stability
    from viewfuse.selection.validation import validate as validate

# Names load on first use, so that `viewfuse --help` imports no numerical library.
_HOMES = {
    "CoRegSpectral": "methods",
    "InputError": "errors",
    "LRELAMVSC": "methods",
    "MVCGE": "methods",
    "MVDALENMF": "methods",
    "MultiNMF": "methods",
    "NewCohortWarning": "errors",
    "NoStructureWarning": "errors",
    "SNF": "methods",
    "ViewFuse": "methods",
    "Views": "data",
    "annotate": "report.scverse",
    "association": "explanation.covariates",
    "benchmark": "selection.benchmarking",
    "compare": "selection.comparison",
    "components": "explanation.components",
    "crosstab": "explanation.covariates",
    "describe_samples": "explanation.descriptions",
    "explain": "report.findings",
    "load": "persistence.model_file",
    "markers": "explanation.markers",
    "methods_text": "report.methods_text",
    "profiles": "explanation.profiles",
    "read_covariates": "io.annotations",
    "read_views": "io.read",
    "resample": "selection.stability",
    "save": "persistence.model_file",
    "search": "selection.search",
    "stability": "selection.stability",
    "summarise": "selection.benchmarking",
    "validate": "selection.validation",
    "survival": "explanation.survival",
    "typeset": "report.benchmarks",
    "view_support": "explanation.support",
    "write_predictions": "report.tables",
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
