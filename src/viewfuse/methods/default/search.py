"""Cut each space in three ways, and keep the partition that scores best."""

from collections import ChainMap
from itertools import product
from typing import NamedTuple

import numpy as np

from viewfuse._linalg.dense import unit_rows
from viewfuse._runtime.threads import in_parallel, side_by_side
from viewfuse._runtime.types import Array, Sparse
from viewfuse.cluster.agglomeration import agglomerate
from viewfuse.cluster.kmeans import kmeans
from viewfuse.cluster.spectral import spectral_embedding
from viewfuse.graph.affinity import adaptive_graph
from viewfuse.graph.neighbours import neighbours
from viewfuse.methods.core.judge import Judge
from viewfuse.methods.core.regression import REFINE_RIDGE, Regression
from viewfuse.methods.core.training import Training
from viewfuse.methods.default.spaces import Space, SpaceMaker
from viewfuse.progress import log

SPACES = ("shared", "directional", "plain", "local")
CUTS = ("k-means", "spectral", "merging")
REFINED = 3
MAX_NEIGHBOURS = 15


class Layout(NamedTuple):
    """The sample as one space sees it."""

    space: Space
    points: Array
    neighbour_lists: Array
    graph: Sparse


class Candidate(NamedTuple):
    space: str
    cut: str
    labels: Array
    score: float


def search(
    training: Training, spaces: tuple[str, ...], cuts: tuple[str, ...], refine: bool
) -> tuple[list[Candidate], Space]:
    """All candidates, best first, and the space of the best."""
    codes = training.codes
    layouts, scoring, refining = side_by_side(
        lambda: _layouts(training, spaces),
        lambda: Regression(codes),
        lambda: Regression(codes, REFINE_RIDGE) if refine else None,
    )
    lists = [layout.neighbour_lists for layout in layouts.values()]
    judge = Judge(scoring, lists, training.fusion.softening)

    def propose(choice: tuple[str, str]) -> Candidate:
        cut, space = choice
        log.info("Cutting the %s space by %s", space, cut)
        labels = _cut(layouts[space], cut, training.k, training.rng())
        return Candidate(space, cut, labels, judge.score(labels))

    def improve(candidate: Candidate) -> Candidate:
        labels = refining.refine(candidate.labels)
        return Candidate(candidate.space, f"{candidate.cut}, refined", labels, judge.score(labels))

    def ranked(candidates: list[Candidate]) -> list[Candidate]:
        """Rounding makes equal partitions tie, and the earlier, simpler one win."""
        return sorted(candidates, key=lambda candidate: -round(candidate.score, 6))

    candidates = ranked(in_parallel(propose, product(cuts, spaces)))
    if refine:
        candidates = ranked(candidates + in_parallel(improve, candidates[:REFINED]))
    return candidates, layouts[candidates[0].space].space


def _layouts(training: Training, spaces: tuple[str, ...]) -> dict[str, Layout]:
    maker = SpaceMaker(training.fusion, training.codes, training.k)
    count = int(np.clip(len(training.codes) // training.k, 3, MAX_NEIGHBOURS))

    def lay_out(space: Space) -> Layout:
        points = space(training.rows)
        lists, squares = neighbours(points, count + 1)
        return Layout(space, points, lists, adaptive_graph(lists, squares))

    def shared_and_local() -> dict[str, Layout]:
        found = {"shared": lay_out(maker.shared())}
        if "local" in spaces:
            found["local"] = lay_out(maker.local(found["shared"].neighbour_lists))
        return found

    def others() -> dict[str, Layout]:
        makers = {"directional": maker.directional, "plain": maker.plain}
        return {name: lay_out(makers[name]()) for name in makers if name in spaces}

    made = ChainMap(*side_by_side(shared_and_local, others))
    return {name: made[name] for name in spaces}


def _cut(layout: Layout, cut: str, k: int, rng: np.random.Generator) -> Array:
    points = layout.points
    if cut == "merging":
        return next(agglomerate(layout.graph, points, [k]))
    effort = 120  # restarts times clusters
    if cut == "spectral":  # its points are nearly clustered already
        effort //= 3
        points = unit_rows(spectral_embedding(layout.graph, k, points, rng)[1])
    return kmeans(points, k, rng, restarts=int(np.clip(effort // k, 1, 10)))
