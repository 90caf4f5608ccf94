"""What the baselines share: they are their authors' methods, unless the user asks for our parts."""

from typing import Any, ClassVar

from viewfuse._runtime.types import Array
from viewfuse.data import Views
from viewfuse.errors import InputError
from viewfuse.methods.demands import MAX_PAIRED_SAMPLES, check_pairs_fit
from viewfuse.methods.parameters import Rule, one_of
from viewfuse.methods.training import Training
from viewfuse.preprocess.recipes import Preset
from viewfuse.preprocess.weights import equal_weights

EXACT = 1e-4  # the residual at which an eigenvector gives the labels of the exact one
MAX_PAIRED_VALUES = 10 * MAX_PAIRED_SAMPLES**2  # bounds the memory, over all views

SHARED_RULES: dict[str, Rule] = {
    "scaling": one_of("paper", "viewfuse"),
    "weighting": one_of("equal", "agreement"),
}


class Baseline:
    """A mixin for an estimator that has these parameters."""

    scaling: str
    weighting: str
    preparation: Any
    max_samples: int
    presets: ClassVar[dict[str, Preset]]  # for each `scaling`

    @property
    def preset(self) -> Preset:
        # The authors know no kinds of view, so whoever names one is asking for our scaling.
        names_none = isinstance(self.preparation, str) and self.preparation == "auto"
        return self.presets[self.scaling if names_none else "viewfuse"]

    def _view_weights(self, training: Training) -> Array:
        if self.weighting == "agreement":
            return training.joint.weights
        return equal_weights(training.present.shape[1])

    def _check_pairs_fit(self, views: Views, remedy: str) -> None:
        """For a method that holds an n x n matrix for each view."""
        name, n = type(self).__name__, min(len(views), self.max_samples)
        check_pairs_fit(name, n, remedy)
        if len(views.names) * n**2 > MAX_PAIRED_VALUES:
            raise InputError(
                f"{name} holds a {n} x {n} matrix for each of the {len(views.names)} views, and "
                f"its limit is {MAX_PAIRED_VALUES:,} values. Give fewer views, or lower "
                "max_samples."
            )
