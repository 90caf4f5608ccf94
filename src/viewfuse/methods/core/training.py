"""What a method is given to learn from, and what it hands back."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from viewfuse._linalg.distances import nearest
from viewfuse._runtime.threads import in_parallel
from viewfuse._runtime.types import Array, Table
from viewfuse.graph.affinity import from_lists
from viewfuse.methods.core.fusion import Fusion
from viewfuse.methods.core.predictor import Encoder, Rows
from viewfuse.methods.core.sample import Sample
from viewfuse.preprocess import Preparation, Preset

DONORS = 5
MAX_DONOR_ROWS = 8192


class Learned(NamedTuple):
    encoder: Encoder
    labels: Array
    view_weights: Array


@dataclass(frozen=True)
class Training:
    sample: Sample
    fusion: Fusion
    codes: Array
    k: int
    seed: int

    @property
    def rows(self) -> Rows:
        return Rows(self.sample.tables, self.sample.present, self.codes)

    def rng(self) -> np.random.Generator:
        """A fresh generator, so that no step's draws depend on which steps ran before it."""
        return np.random.default_rng(self.seed)

    def prepare(self, preset: Preset) -> tuple[tuple[Preparation, ...], Sequence[Table]]:
        """Scale each view by a method's preset, with absent rows filled in."""

        def scale(view: int) -> tuple[Preparation, Table]:
            recipe = preset[self.fusion.kinds[view]]
            known = self.sample.known_rows(view)
            preparation, scaled = Preparation.fit(known, recipe, self.sample.names[view])
            return preparation, self._with_absent_rows(view, scaled)

        preparations, tables = zip(*in_parallel(scale, range(len(self.sample.names))), strict=True)
        return preparations, tables

    def reduce(
        self, preset: Preset, count: int, whiten: float
    ) -> tuple[tuple[Preparation, ...], Sequence[Table]]:
        """As `prepare`, then cut each view to `count` whitened components, with rows capped."""
        scalings, scaled = self.prepare(preset)

        def cut(view: int) -> tuple[Preparation, Array]:
            return scalings[view].with_reduction(
                scaled[view], count, whiten, self.rng(), cap_rows=True
            )

        preparations, tables = zip(*in_parallel(cut, range(len(scaled))), strict=True)
        return preparations, tables

    @cached_property
    def _places(self) -> Array:
        return self.fusion.places(self.codes)

    def _with_absent_rows(self, view: int, known: Table) -> Table:
        """An absent row becomes the mean of the nearest samples that have the view."""
        has = self.sample.present[:, view]
        if has.all():
            return known
        candidates = self._places[has][:MAX_DONOR_ROWS]
        count = min(DONORS, len(candidates))
        donors = np.empty((len(has), count), np.int32)
        donors[has] = np.arange(has.sum())[:, None]
        donors[~has] = nearest(self._places[~has], candidates, count)[0]
        shares = np.full(donors.shape, 1 / count, np.float32)
        return from_lists(donors, shares, known.shape[0]) @ known
