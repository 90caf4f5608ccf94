"""All views of a sample as one row of numbers, and the directions that the views share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from viewfuse._linalg.dense import (
    TINY,
    descending_eigh,
    fix_signs,
    mean_eigenvalue,
    row_norms,
    soft_normalise,
)
from viewfuse._linalg.products import gram, project
from viewfuse._runtime.threads import in_parallel
from viewfuse._runtime.types import Array, Table
from viewfuse.methods.core.agreement import column_blocks, view_agreement, weights_from
from viewfuse.methods.core.sample import Sample
from viewfuse.preprocess import GENTLE, Preparation, kind_of

VIEW_COMPONENTS = 100
ALL_COMPONENTS = 1600  # with more than 16 views, each keeps fewer
WHITEN = 0.5
OWN_VARIANCE = 0.5  # what variance within one view counts, against covariance between two
OWN_STRUCTURE = 0.01  # the same for a view's weight: it decides only where no views agree
FILL_RIDGE = 1.0
FEW_DIMENSIONS = 5
USUAL_EXCESS = 1.4  # how much farther out one view may put a sample than the others do


@dataclass(frozen=True)
class Fusion:
    """Turns tables into `codes`: each view's weighted principal components, side by side."""

    kinds: tuple[str, ...]
    preparations: tuple[Preparation, ...]
    weights: Array
    view_order: Array
    lengths: Array  # for each view, the median length of its codes
    covariance: Array  # of the codes
    axes: Array  # the shared directions, strongest first

    @classmethod
    def fit(
        cls,
        sample: Sample,
        kinds: Sequence[str],
        weights: Array | None,
        n_components: int,
        rank: int,
        seed: int,
    ) -> tuple["Fusion", Array]:
        """Returns the fusion, with up to `rank` shared axes, and the sample's codes.

        A kind of "auto" is judged from the values.
        """
        count = min(max(VIEW_COMPONENTS, n_components), ALL_COMPONENTS // len(kinds))

        def prepare(v: int) -> tuple[str, Preparation, Array]:
            rows = sample.known_rows(v)
            kind = kind_of(rows) if kinds[v] == "auto" else kinds[v]
            scaling, scaled = Preparation.fit(rows, GENTLE[kind], sample.names[v])
            rng = np.random.default_rng(seed)
            return kind, *scaling.with_reduction(
                scaled, count, WHITEN, rng, drop_noise=kind != "counts"
            )

        # Largest first, so that no core is left to finish a large view alone.
        by_size = np.argsort([-table.size for table in sample.tables])
        prepared = in_parallel(prepare, by_size)
        found, preparations, parts = zip(*(prepared[i] for i in np.argsort(by_size)), strict=True)
        blocks = column_blocks([part.shape[1] for part in parts], sample.view_order)
        codes = _side_by_side(parts, blocks, sample.present)
        products = gram(codes).astype(float)
        n_shared = sample.present.T.astype(float) @ sample.present
        if weights is None:
            structure = np.array([preparation.structure for preparation in preparations])
            agreement = view_agreement(products, blocks, n_shared)
            weights = weights_from(agreement + OWN_STRUCTURE * structure, floor=1e-14)

        # A narrow view packs its variance into a few strong directions. Scale it down for that.
        packing = [np.linalg.norm(products[b, b]) / n_shared[v, v] for v, b in enumerate(blocks)]
        scales = np.sqrt(weights / np.sqrt(np.maximum(packing, 1e-6)))
        scales = (scales / np.linalg.norm(scales)).astype(np.float32)
        owner = _owners(blocks)
        codes *= scales[owner]
        covariance = products * np.outer(scales[owner], scales[owner])
        # Pairs with few samples in common shrink towards 0, and the matrix stays semi-definite.
        counts = np.diag(n_shared)[owner]
        covariance = (covariance / np.sqrt(np.outer(counts, counts))).astype(np.float32)
        weighted = tuple(p.times(scale) for p, scale in zip(preparations, scales, strict=True))
        axes = shared_axes(covariance, blocks, rank)
        lengths = np.array([np.median(row_norms(part)) for part in parts]) * scales
        fusion = cls(found, weighted, weights, sample.view_order, lengths, covariance, axes)
        return fusion, fusion._fill_absent(codes, sample.present)

    def with_rank(self, rank: int) -> "Fusion":
        return replace(self, axes=np.ascontiguousarray(self.axes[:, :rank]))

    @cached_property
    def softening(self) -> float:
        """For `soft_normalise`: in few dimensions a row's length is signal, in many a nuisance."""
        covariance = self.covariance.astype(float)
        dimensions = (np.trace(covariance) ** 2 + TINY) / (np.sum(covariance**2) + TINY)
        return float(FEW_DIMENSIONS / dimensions) ** 4

    @cached_property
    def blocks(self) -> list[slice]:
        """For each view, its columns in the codes."""
        return column_blocks(
            [preparation.width for preparation in self.preparations], self.view_order
        )

    def codes(self, tables: Sequence[Table], present: Array) -> Array:
        parts = [
            preparation(table if has.all() else table[has])
            for preparation, table, has in zip(self.preparations, tables, present.T, strict=True)
        ]
        return self._fill_absent(_side_by_side(parts, self.blocks, present), present)

    def places(self, codes: Array) -> Array:
        """Positions along the shared axes, at about unit length."""
        variance = np.sum(self.axes * (self.covariance @ self.axes)) + 1e-12
        return soft_normalise(project(codes, self.axes / np.sqrt(variance)), self.softening)

    def disagreement(self, codes: Array, present: Array) -> Array:
        """1 - the cosine between where a view alone puts a sample and where the others do."""
        if len(self.blocks) == 1:
            return np.zeros(present.shape, np.float32)
        parts = np.stack([project(codes[:, block], self.axes[block]) for block in self.blocks])
        parts *= present.T[:, :, None]
        others = parts.sum(axis=0) - parts
        own, rest, both = (
            np.einsum("vij,vij->iv", *pair)
            for pair in ((parts, parts), (others, others), (parts, others))
        )
        cosines = both / (np.sqrt(own) * np.sqrt(rest) + TINY)
        # A row of strong noise wins a component to itself, and so can seem to agree with anything.
        lengths = np.column_stack([row_norms(codes[:, block]) for block in self.blocks]) * present
        lengths /= self.lengths + 1e-15
        elsewhere = (lengths.sum(axis=1, keepdims=True) - lengths) / (len(self.blocks) - 1)
        excess = lengths / (USUAL_EXCESS * np.maximum(elsewhere, 1))
        scores = (1 - cosines / np.maximum(excess, 1) ** 2).clip(0, 2)
        scores[present.sum(axis=1) == 1] = 0  # nothing to disagree with
        return np.where(present, scores, np.float32("nan"))

    @cached_property
    def _precision(self) -> Array:
        """With this inverse, a regression takes a system only as large as the absent views."""
        size = len(self.covariance)
        ridge = FILL_RIDGE * mean_eigenvalue(self.covariance, size)
        return np.linalg.inv(self.covariance + ridge * np.eye(size))

    def _fill_absent(self, codes: Array, present: Array) -> Array:
        """Predict the codes of absent views from those present, by ridge regression."""
        lacking = np.flatnonzero(~present.all(axis=1))
        if not lacking.size:
            return codes
        owner = _owners(self.blocks)
        patterns, pattern_of = np.unique(present[lacking], axis=0, return_inverse=True)
        for index, pattern in enumerate(patterns):
            rows, unknown = lacking[pattern_of.ravel() == index], ~pattern[owner]
            coupling = self._precision[unknown]
            filled = np.linalg.solve(coupling[:, unknown], coupling @ codes[rows].T)
            codes[np.ix_(rows, unknown)] = -filled.T
        return codes


def shared_axes(covariance: Array, blocks: list[slice], rank: int) -> Array:
    """Principal axes, with variance that only one view shows counted at a discount."""
    discounted = covariance.copy()
    for block in blocks:
        discounted[block, block] *= OWN_VARIANCE
    used = np.flatnonzero(np.diag(covariance) > 0)
    values, vectors = descending_eigh(discounted[np.ix_(used, used)], rank)
    axes = np.zeros((len(covariance), max((values > 1e-6 * values[:1]).sum(), 1)), np.float32)
    if used.size:
        axes[used] = fix_signs(vectors[:, : axes.shape[1]])
    return axes


def _owners(blocks: list[slice]) -> Array:
    """For each column of the codes, its view."""
    owner = np.empty(max(block.stop for block in blocks), int)
    for view, block in enumerate(blocks):
        owner[block] = view
    return owner


def _side_by_side(parts: Sequence[Array], blocks: list[slice], present: Array) -> Array:
    codes = np.zeros((len(present), max(block.stop for block in blocks)), np.float32)
    for part, block, has in zip(parts, blocks, present.T, strict=True):
        codes[slice(None) if has.all() else has, block] = part
    return codes
