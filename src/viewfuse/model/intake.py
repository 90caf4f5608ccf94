"""New samples on their way into a fitted model: their views, batches and neighbourhoods."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from viewfuse._runtime.types import Array
from viewfuse.data import Views
from viewfuse.data.metadata import NO_BATCH, batch_codes
from viewfuse.data.sampling import random_rows
from viewfuse.data.schema import Alignment
from viewfuse.errors import InputError, NewCohortWarning, quoted
from viewfuse.model.cohorts import N_ROWS
from viewfuse.model.model import Model
from viewfuse.model.running import Results, Runner
from viewfuse.pipeline import Pipeline
from viewfuse.preprocess.missing import FillMissing

MIN_COHORT = 20  # fewer samples cannot tell their scale from their subtypes
MANY_OUTSIDE = 0.2  # the share of a call's samples from which that is worth a warning


class Intake(NamedTuple):
    """The samples, and the model's pipeline as they need it. The model itself never changes."""

    runner: Runner
    pipeline: Pipeline


def take_in(model: Model, views: Views, rescale: str, device: str, estimator: str) -> Intake:
    """A sample's result depends on the others only in a batch that is to be matched."""
    alignment = model.schema.match(views, estimator)
    pipeline = _without_filling_of_lacking_features(model.pipeline, alignment)
    _check_neighbourhoods(pipeline, views)
    regression = pipeline.step_for("adjusted")
    covariates = None if regression is None else regression.design(views)

    names, codes = batch_codes(views.batch, views.ids, len(views))
    correction = pipeline.step_for("corrected")
    recorded = None if model.matcher is None else model.matcher.batches
    fitted = recorded or ()
    unseen = [name for name in names if name not in fitted]
    if correction is not None:
        pipeline = pipeline.with_step("corrected", correction.with_idle(unseen))
    numbers = {name: number for number, name in enumerate([*fitted, *unseen])}
    batch = np.array([numbers[name] for name in names], np.int32)[codes]
    runner = Runner(views, alignment, batch, device, covariates)

    sizes = np.bincount(batch[views.present.any(axis=1)], minlength=len(numbers))
    new = [] if recorded is None else [name for name in unseen if name != NO_BATCH]
    matched = _to_match({name: sizes[numbers[name]] for name in names}, new, rescale)
    if not matched:
        return Intake(runner, pipeline)
    if model.matcher is None:
        raise InputError("This model cannot rescale new samples. Fit it again, on features.")
    cohorts = {}
    for name in matched:
        is_member = (batch == numbers[name]) & views.present.any(axis=1)
        cohorts[numbers[name]] = partial(_read, runner, random_rows(views, N_ROWS, among=is_member))
    pipeline = model.matcher.matched(pipeline, cohorts, len(numbers))
    return Intake(runner, pipeline)


def warn_if_many_are_outside(is_outside: Array) -> None:
    if is_outside.sum() > max(MANY_OUTSIDE * len(is_outside), 1):
        _warn(
            f"{is_outside.sum():,} of {len(is_outside):,} samples lie far outside all that the "
            "model has seen, and have the label -1. Either they are on another scale, or they are "
            "another kind of sample. For another scale, prepare them as the fitted data was, or "
            "set rescale='always' (--rescale always). For another kind, fit a model to them."
        )


def _read(runner: Runner, rows: Array, pipeline: Pipeline, wanted: Sequence[str]) -> Results:
    # A copy, since a runner keeps the smoothed values of the one pipeline that it has run.
    return replace(runner, known={}).run(pipeline, wanted, rows)


def _to_match(sizes: dict[str, int], new: list[str], rescale: str) -> list[str]:
    """The batches to match, of those with these sizes. The user is told of any guess."""
    asked = {"never": [], "auto": new, "always": list(sizes)}[rescale]
    small = [name for name in asked if sizes[name] < MIN_COHORT]
    if small and rescale == "always":
        which = "The new cohort" if small[0] == NO_BATCH else f"The batch {small[0]!r}"
        raise InputError(
            f"{which} has {sizes[small[0]]} samples, too few to match it to the fitted ones. Give "
            f"at least {MIN_COHORT}, or set rescale='never' (--rescale never)."
        )
    if small:
        _warn(
            f"The model has not seen the batches {quoted(small)}. They have fewer than "
            f"{MIN_COHORT} samples each, too few to match, and were left as they are."
        )
    matched = [name for name in asked if name not in small]
    if matched and rescale == "auto":
        _warn(
            f"The model has not seen the batches {quoted(matched)}, so they were matched to the "
            "fitted samples. To leave them as they are, set rescale='never' (--rescale never)."
        )
    return matched


def _without_filling_of_lacking_features(pipeline: Pipeline, alignment: Alignment) -> Pipeline:
    """A feature that the new data lacks was not measured, so it is unknown and not low."""
    stages = list(pipeline)
    for view, source in enumerate(alignment.sources):
        if source is None or source.columns is None:
            continue
        for place, each in enumerate(stages):
            if isinstance(each.step, FillMissing) and each.inputs[0].startswith(f"view{view}/"):
                values = np.where(source.columns < 0, np.nan, each.step.values)
                stages[place] = each._replace(step=FillMissing(values))
    return Pipeline(stages)


def _check_neighbourhoods(pipeline: Pipeline, views: Views) -> None:
    if (walk := pipeline.step_for("walk")) is None:
        return
    if walk.n_neighbours and views.coordinates is None:
        raise InputError(
            "The model was fitted with coordinates, and the new samples have none. Give theirs "
            "with `coordinates=` / `--coordinates`."
        )
    n_graphs = len(walk.weights) - bool(walk.n_neighbours)
    if n_graphs != len(views.graphs or ()):
        raise InputError(
            f"The model was fitted with {n_graphs} graphs, and the new samples have "
            f"{len(views.graphs or ())}. Give the same kinds, in the same order, with "
            "`graphs=` / `--graph`."
        )


def _warn(message: str) -> None:
    warnings.warn(message, NewCohortWarning, stacklevel=2)
