"""What the baselines share: they are their authors' methods, unless the user asks for our parts."""

from typing import Any, ClassVar

from viewfuse._runtime.types import Array
from viewfuse.errors import InputError
from viewfuse.fitting.demands import MAX_PAIRED_SAMPLES, check_pairs_fit
from viewfuse.fitting.parameters import Rule, one_of
from viewfuse.fitting.reduction import Reduced
from viewfuse.preprocess.joint import equal_weights
from viewfuse.preprocess.recipes import Preset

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
    presets: ClassVar[dict[str, Preset]]  # for each `scaling`

    @property
    def preset(self) -> Preset:
        # The authors know no kinds of view, so whoever names one is asking for our scaling.
        names_none = isinstance(self.preparation, str) and self.preparation == "auto"
        return self.presets[self.scaling if names_none else "viewfuse"]

    def _view_weights(self, reduced: Reduced) -> Array:
        if self.weighting == "agreement":
            return reduced.joint.weights
        return equal_weights(reduced.present.shape[1])

    def _check_pairs_fit(self, reduced: Reduced, remedy: str) -> None:
        """For a method that holds an n x n matrix for each view."""
        name, (n, n_views) = type(self).__name__, reduced.present.shape
        check_pairs_fit(name, n, remedy)
        if n_views * n**2 > MAX_PAIRED_VALUES:
            raise InputError(
                f"{name} holds a {n} x {n} matrix for each of the {n_views} views, and "
                f"its limit is {MAX_PAIRED_VALUES:,} values. Give fewer views, or lower "
                "max_samples."
            )
