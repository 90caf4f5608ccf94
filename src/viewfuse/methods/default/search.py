"""Cut each space in three ways, and keep the partition that scores best."""

from itertools import product
from typing import NamedTuple

import numpy as np

from viewfuse.methods.core.judge import Judge
from viewfuse.methods.core.training import Training
from viewfuse.methods.default.spaces import Space, SpaceMaker
from viewfuse.numerics.graphs import adaptive_graph, spectral_embedding
from viewfuse.numerics.kmeans import kmeans
from viewfuse.numerics.linalg import unit_rows
from viewfuse.numerics.merging import merged_partitions
from viewfuse.numerics.neighbours import neighbours
from viewfuse.numerics.threads import in_parallel
from viewfuse.numerics.types import Array, Sparse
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
    layouts = _layouts(training, spaces)
    lists = [layout.neighbour_lists for layout in layouts.values()]
    judge = Judge(training.codes, lists, training.fusion.softening)

    def propose(choice: tuple[str, str]) -> Candidate:
        cut, space = choice
        log.info("Cutting the %s space by %s", space, cut)
        labels = _cut(layouts[space], cut, training.k, training.rng())
        return Candidate(space, cut, labels, judge.score(labels))

    def improve(candidate: Candidate) -> Candidate:
        labels = judge.refine(candidate.labels)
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

    shared = lay_out(maker.shared())
    makers = {
        "directional": maker.directional,
        "plain": maker.plain,
        "local": lambda: maker.local(shared.neighbour_lists),
    }
    made = in_parallel(lambda name: makers[name](), [name for name in spaces if name in makers])
    others = map(lay_out, made)
    return {name: next(others) if name in makers else shared for name in spaces}


def _cut(layout: Layout, cut: str, k: int, rng: np.random.Generator) -> Array:
    points = layout.points
    if cut == "merging":
        return next(merged_partitions(layout.graph, points, [k]))
    effort = 120  # restarts times clusters
    if cut == "spectral":  # its points are nearly clustered already
        effort //= 3
        points = unit_rows(spectral_embedding(layout.graph, k, points, rng)[1])
    return kmeans(points, k, rng, restarts=int(np.clip(effort // k, 1, 10)))
