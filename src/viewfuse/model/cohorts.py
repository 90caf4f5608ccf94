"""Match a new batch, or a cohort on another scale, to the fitted samples.

Each view's scores get one scale and one shift. They are estimated from the new samples that lie
near some prototype, so that samples of an unseen type do not drag the others off. Features are
first given the fitted median and spread too, if the cohort then covers the prototypes better.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from viewfuse._linalg.dense import TINY
from viewfuse._linalg.distances import nearest
from viewfuse._linalg.products import squared_norms
from viewfuse._runtime.types import Array
from viewfuse.cluster.kmeans import group_means
from viewfuse.model.running import Results
from viewfuse.pipeline import Pipeline, PortableStep, Stage, Step, stage
from viewfuse.preprocess.columns import centres_and_units
from viewfuse.preprocess.steps import Arcsinh

N_ROWS = 2048  # bounds the cost
N_ROUNDS = 10  # the same
# Tuned.
NEAR_SHARE = 0.2  # so many of a cohort's samples are taken to be of known types
SHARPNESS = 4  # the power of the squared distance by which a sample's say falls
STRAYING = 2  # what samples far from the prototypes count, against prototypes far from the samples
MIN_GAIN = 1.1  # a stronger change must fit so much better


class Reader(Protocol):
    def __call__(self, pipeline: Pipeline, wanted: Sequence[str]) -> Results:
        """These values, for some rows of one cohort."""


class Matcher(Protocol):
    op: ClassVar[str]

    @property
    def batches(self) -> tuple[str, ...] | None:
        """The fitted ones, or None if they were not recorded."""

    def matched(
        self, pipeline: Pipeline, cohorts: Mapping[int, Reader], n_batches: int
    ) -> Pipeline:
        """The pipeline with stages that match these cohorts, each known by its batch number."""


@dataclass(frozen=True, eq=False)
class MatchBatches(PortableStep):
    """x * factor + shift, with those of each row's batch. No model file holds this step."""

    factors: Array  # (batches, 1), or one for each column
    shifts: Array  # (batches, columns)

    def __call__(self, batch: Array, scores: Array) -> Array:
        return scores * self.factors[batch] + self.shifts[batch]


class _Match(NamedTuple):
    factors: list[float]  # for each space
    shifts: list[Array]
    misfit: float  # how far the prototypes are from their nearest new samples, times the reverse
    span: float  # the covariance of the samples with their prototypes
    movement: float  # the squared distance by which the samples moved


@dataclass(frozen=True, eq=False)
class Reference(Step):
    """Small groups of fitted samples, in each of the values that hold one view's scores."""

    op = "reference/1"
    batches: tuple[str, ...]
    spaces: tuple[str, ...]
    views: tuple[int, ...]  # of each space; -1 for one that holds all views
    means: tuple[Array, ...]  # in each space, of each group
    centres: tuple[Array, ...]  # in each space, of the samples
    variances: tuple[float, ...]  # in each space, of the samples
    judged: str  # the value in which samples are compared with the groups
    prototypes: Array  # the groups' means in it
    radius: float  # the typical squared distance of a sample from its group's mean

    def matched(
        self, pipeline: Pipeline, cohorts: Mapping[int, Reader], n_batches: int
    ) -> Pipeline:
        factors = np.ones((len(self.spaces), n_batches, 1), np.float32)
        shifts = [np.zeros((n_batches, means.shape[1]), np.float32) for means in self.means]
        for batch, read in cohorts.items():
            match = self._best_match(pipeline, read)
            if (refitted := _with_own_arcsinh(pipeline, batch, n_batches, read)) is not None:
                other = self._best_match(refitted, read, has_moved=True)
                if MIN_GAIN * other.misfit < match.misfit:
                    pipeline, match = refitted, other
            factors[:, batch, 0] = match.factors
            for own, shift in zip(shifts, match.shifts, strict=True):
                own[batch] = shift
        for name, *numbers in zip(self.spaces, factors, shifts, strict=True):
            pipeline = pipeline.with_stage_after(
                stage(MatchBatches(*numbers), ["batch", name], name)
            )
        return pipeline

    def _best_match(self, pipeline: Pipeline, read: Reader, has_moved: bool = False) -> _Match:
        """Start from the scores as they are, and from scores with the fitted mean and variance."""
        values = read(pipeline, ["present", *self.spaces])
        ones = [1.0] * len(self.spaces)
        zeros = [np.zeros(means.shape[1], np.float32) for means in self.means]
        shifted = self._refined(pipeline, values, ones, zeros)

        factors, shifts = ones.copy(), zeros.copy()
        for space, name in enumerate(self.spaces):
            if len(scores := values[name][self._has_view(values, space)]) > 1:
                factors[space] = (self.variances[space] / (scores.var(axis=0).sum() + TINY)) ** 0.5
                shifts[space] = self.centres[space] - factors[space] * scores.mean(axis=0)
        rescaled = self._refined(pipeline, values, factors, shifts)

        # One group fits any other once it is shifted, so it may only go to one that is close by.
        between = float(self.prototypes.var(axis=0).sum())
        max_movement = 0 if has_moved else between / 2
        sound = [
            m for m in (shifted, rescaled) if m.span > between / 3 or m.movement < max_movement
        ]
        if not sound:
            return _Match(ones, zeros, np.inf, 0, 0)
        return sound[-1] if MIN_GAIN * sound[-1].misfit < sound[0].misfit else sound[0]

    def _refined(
        self, pipeline: Pipeline, values: Results, factors: list[float], shifts: list[Array]
    ) -> _Match:
        """Assign the samples to prototypes, and shift them towards those, in turn."""

        def located(factors: list[float], shifts: list[Array]) -> Array:
            changes = zip(self.spaces, factors, shifts, strict=True)
            moved = {name: np.float32(values[name] * f + s) for name, f, s in changes}
            return pipeline.run(values | moved, [self.judged])[0]

        shifts = shifts.copy()
        for _ in range(N_ROUNDS):
            points = located(factors, shifts)
            groups, distances = (found[:, 0] for found in nearest(points, self.prototypes, 1))
            near = max(self.radius, np.quantile(distances, NEAR_SHARE))
            weights = (near / distances.clip(near)) ** SHARPNESS
            for space, name in enumerate(self.spaces):
                if (own := weights * self._has_view(values, space)).any():
                    gaps = self.means[space][groups] - factors[space] * values[name]
                    shifts[space] = own @ gaps / own.sum()
        # Coverage alone would favour spreading a batch of one type over all the types.
        uncovered = nearest(self.prototypes, points, 1)[1]
        misfit = np.log(uncovered + self.radius).mean()
        misfit += STRAYING * np.log(distances + self.radius).mean()
        shares = weights / weights.sum()
        span = shares @ np.einsum("ij,ij->i", points - shares @ points, self.prototypes[groups])
        unmoved = located([1.0] * len(factors), [np.zeros_like(shift) for shift in shifts])
        movement = np.square((points - unmoved).mean(axis=0)).sum()
        return _Match(factors, shifts, float(np.exp(misfit)), float(span), float(movement))

    def _has_view(self, values: Results, space: int) -> Array:
        view = self.views[space]
        return np.asarray(values["present"].any(axis=1) if view < 0 else values["present"][:, view])


def _with_own_arcsinh(
    pipeline: Pipeline, batch: int, n_batches: int, read: Reader
) -> Pipeline | None:
    """Before each arcsinh, give one batch's features the centres and units that it expects."""
    stages: list[Stage] = []
    for each in pipeline:
        if isinstance(each.step, Arcsinh):
            name = each.inputs[0]
            view = int(name.removeprefix("view").partition("/")[0])
            present, table = read(Pipeline(stages), ["present", name]).values()
            if present[:, view].sum() > 1:
                centres, units = centres_and_units(table[present[:, view]])
                factors, shifts = (
                    np.ones((n_batches, len(units))),
                    np.zeros((n_batches, len(units))),
                )
                factors[batch] = each.step.units / units
                shifts[batch] = each.step.centres - factors[batch] * centres
                stages.append(stage(MatchBatches(factors, shifts), ["batch", name], name))
        stages.append(each)
    return Pipeline(stages) if len(stages) > len(pipeline) else None


def fit_reference(
    values: Results, spaces: dict[str, int], judged: str, groups: Array, batches: tuple[str, ...]
) -> Reference:
    """`spaces` has the view of each value, and `groups` a number for each row of `values`."""
    n_groups = groups.max() + 1
    known = [values[name][values["present"][:, view]] for name, view in spaces.items()]
    members = [groups[values["present"][:, view]] for view in spaces.values()]
    centres = [scores.sum(axis=0) / max(len(scores), 1) for scores in known]
    prototypes = group_means(values[judged], groups, n_groups)
    return Reference(
        batches=batches,
        spaces=tuple(spaces),
        views=tuple(spaces.values()),
        means=tuple(group_means(*pair, n_groups) for pair in zip(known, members, strict=True)),
        centres=tuple(centres),
        variances=tuple(
            float(scores.var(axis=0).sum()) if len(scores) else 0.0 for scores in known
        ),
        judged=judged,
        prototypes=prototypes,
        radius=float(np.median(squared_norms(values[judged] - prototypes[groups]))) + 1e-6,
    )
