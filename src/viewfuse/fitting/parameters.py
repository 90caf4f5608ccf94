"""Declared ranges for estimator parameters, and settings given view by view."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from viewfuse._runtime.device import TORCH_DEVICES
from viewfuse._runtime.types import Array
from viewfuse.errors import InputError
from viewfuse.preprocess.inspection import ViewSettings
from viewfuse.preprocess.kinds import KINDS

MAX_CLUSTERS = 1000

Grid = Mapping[str, Sequence[Any]]  # for each parameter, the values to try


@dataclass(frozen=True)
class Rule:
    expected: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(
            f"{self.expected}, or {other.expected}",
            lambda value: self.accepts(value) or other.accepts(value),
        )

    def check(self, name: str, value: Any) -> None:
        if not self.accepts(value):
            raise InputError(f"{name} is {value!r}. Give {self.expected}.")


def whole(low: int, high: float = math.inf) -> Rule:
    return Rule(
        f"a whole number from {low}" + (f" to {high}" if high < math.inf else " up"),
        lambda value: isinstance(value, Integral) and low <= int(value) <= high,
    )


def number(low: float, high: float = math.inf, ends: str = "[)") -> Rule:
    """A number in an interval; `ends` says, in the usual brackets, which ends belong to it."""
    closed = [end for end, bracket in zip((low, high), ends, strict=True) if bracket in "[]"]
    return Rule(
        f"a number in {ends[0]}{low}, {high}{ends[1]}",
        lambda value: isinstance(value, Real) and (low < float(value) < high or value in closed),
    )


def one_of(*options: Any) -> Rule:
    return Rule(
        " or ".join(map(repr, options)),
        lambda value: isinstance(value, str | bool | np.bool_ | None) and value in options,
    )


def list_of(item: Rule) -> Rule:
    return Rule(
        f"a list, each entry {item.expected}",
        lambda value: _is_list(value) and len(value) > 0 and all(map(item.accepts, value)),
    )


def per_view(name: str, setting: Any, views: Sequence[str], rule: Rule, default: Any) -> list[Any]:
    """One checked value for each view, from a single value, a list, or a dict by view name."""
    if isinstance(setting, Mapping):
        for key in setting:
            one_of(*views).check(f"A view name in {name}", key)
        values = [setting.get(view, default) for view in views]
    else:
        values = list(setting) if _is_list(setting) else [setting] * len(views)
    if len(values) != len(views):
        raise InputError(
            f"{name} has {len(values)} entries for the {len(views)} views {list(views)}. "
            "Give one for each view, or a dict by view name."
        )
    for view, value in zip(views, values, strict=True):
        rule.check(f"{name} for view {view!r}", value)
    return values


def view_settings(
    names: Sequence[str], preparation: Any, missing_values: Any = "auto", placeholders: Any = "auto"
) -> list[ViewSettings]:
    """These three parameters, checked, for each view."""
    code = number(-math.inf, ends="()")
    codes = one_of("auto", None) | code | list_of(code)
    if not isinstance(missing_values, Mapping):  # a list holds codes, not one entry for each view
        missing_values = dict.fromkeys(names, missing_values)
    decisions = one_of("auto", "absent", "keep")
    by_parameter = [
        per_view("preparation", preparation, names, one_of("auto", *KINDS), "auto"),
        per_view("missing_values", missing_values, names, codes, "auto"),
        per_view("placeholders", placeholders, names, decisions, "auto"),
    ]
    return list(map(ViewSettings, *by_parameter))


def given_weights(view_weights: Any, names: Sequence[str]) -> Array | None:
    """This parameter, checked, as weights that sum to 1."""
    if view_weights is None:
        return None
    weights = np.array(per_view("view_weights", view_weights, names, number(0), 1))
    if not weights.any():
        raise InputError("view_weights are all 0. Give at least one view a positive weight.")
    return np.asarray(weights / weights.sum())


def as_seed(random_state: Any) -> int:
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))


def as_seeds(seeds: Any) -> list[int]:
    """From a list of seeds, or from their number."""
    (whole(1, 10_000) | list_of(_SEED)).check(
        "seeds", list(seeds) if isinstance(seeds, range) else seeds
    )
    return list(range(seeds)) if isinstance(seeds, int | np.integer) else list(map(int, seeds))


def _is_k_range(value: Any) -> bool:
    is_pair = list_of(whole(2, MAX_CLUSTERS)).accepts(value) and len(value) == 2
    return is_pair and value[0] <= value[1]


def _is_random_state(value: Any) -> bool:
    return value is None or isinstance(value, np.random.RandomState)


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1)


_SEED = whole(0, 2**32 - 1)
COMMON_RULES = {
    "n_clusters": whole(1, MAX_CLUSTERS) | one_of("auto"),
    "k_range": Rule(f"two whole numbers from 2 to {MAX_CLUSTERS}, the lower first", _is_k_range),
    "duplicates": one_of("auto", "keep"),
    "rescale": one_of("auto", "always", "never"),
    "max_samples": whole(2),
    "device": Rule("'cpu' or 'cuda'", one_of("cpu", *TORCH_DEVICES).accepts),
    "random_state": _SEED | Rule("None", _is_random_state),
}
