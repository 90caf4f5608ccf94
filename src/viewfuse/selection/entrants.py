"""Estimators as users list them, ours or those of other libraries, made ready to run."""

from collections import Counter
from collections.abc import Mapping
from inspect import signature
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from viewfuse._runtime.types import as_dense
from viewfuse.data import Views
from viewfuse.errors import InputError
from viewfuse.fitting.parameters import one_of
from viewfuse.methods import METHODS, MultiViewClustering


def named_estimators(given: Any, other_names: tuple[str, ...] = ()) -> dict[str, Any]:
    """Each estimator under its label. The `other_names` are allowed too, and stay strings."""
    if isinstance(given, Mapping):
        labels, items = list(map(str, given)), list(given.values())
    else:
        items = list(given) if isinstance(given, list | tuple) else [given]
        labels = list(map(_label, items))
    if not items:
        raise InputError("There are no methods. Give at least one.")
    if (commonest := Counter(labels).most_common(1)[0])[1] > 1:
        raise InputError(f"{commonest[0]!r} is listed twice. Give a dict, with a name for each.")
    estimators = [item if item in other_names else _estimator(item, other_names) for item in items]
    return dict(zip(labels, estimators, strict=True))


def own_parameters(estimator: Any) -> dict[str, Any]:
    """Those that the user has set to other than their defaults."""
    defaults = signature(type(estimator)).parameters
    given = estimator.get_params(deep=False)
    return {name: v for name, v in given.items() if repr(v) != repr(defaults[name].default)}


def _label(item: Any) -> str:
    if isinstance(item, str):
        return item
    return (
        item.__name__ if isinstance(item, type) else " ".join(repr(item).split()).removesuffix("()")
    )


def _estimator(item: Any, other_names: tuple[str, ...]) -> Any:
    if isinstance(item, str):
        one_of(*METHODS, *other_names).check("A name in methods", item)
        return METHODS[item]()
    estimator = item() if isinstance(item, type) else item
    if not all(hasattr(estimator, name) for name in ("get_params", "fit_predict")):
        raise InputError(
            f"{item!r} is no estimator. Give one with `get_params` and `fit_predict`, as in "
            "scikit-learn, or a method's name."
        )
    return estimator


def configured(estimator: Any, settings: dict[str, Any]) -> Any:
    """A copy with those of the `settings` that it has, and that the user has left open."""
    estimator = clone(estimator)
    final = final_step(estimator)
    is_open = final.get_params(deep=False).keys() - own_parameters(final).keys()
    final.set_params(**{name: value for name, value in settings.items() if name in is_open})
    return estimator


def input_for(estimator: Any, views: Views) -> Any:
    """scikit-learn's own estimators take one table, and other libraries' a list of them."""
    first = estimator[0] if isinstance(estimator, Pipeline) else estimator
    if isinstance(first, MultiViewClustering):
        return views
    tables = [
        np.where(has_view[:, None], as_dense(table), np.nan)
        if not has_view.all()
        else as_dense(table)
        for table, has_view in zip(views.tables, views.present.T, strict=True)
    ]
    return np.hstack(tables) if type(first).__module__.startswith("sklearn.") else tables


def final_step(estimator: Any) -> Any:
    return estimator[-1] if isinstance(estimator, Pipeline) else estimator
