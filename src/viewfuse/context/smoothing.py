"""How far to smooth, and over which graphs. Candidates are judged on what they have not touched."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from viewfuse._linalg.dense import TINY, unit_rows
from viewfuse._linalg.distances import nearest
from viewfuse._linalg.eigen import leading_axes
from viewfuse._linalg.products import gram, project, squared_norms
from viewfuse._runtime.types import Array, Sparse, with_values
from viewfuse.cluster.kmeans import group_means, kmeans
from viewfuse.cluster.ridge import LeaveOneOutRidge
from viewfuse.context.components import Components
from viewfuse.data.hashing import scramble
from viewfuse.data.sampling import Sample, content_keys
from viewfuse.graph.smoothing import RandomWalk, Smooth, mixed_walk
from viewfuse.model.running import Runner
from viewfuse.pipeline import Pipeline, stage
from viewfuse.preprocess.joint import Concatenate
from viewfuse.progress import log

SPATIAL_NEIGHBOURS = 8  # a square grid's first ring; a hexagonal one gives its 6
TIE_MARGIN = 0.05  # spots in pixels are a grid only to within rounding

# These bound the cost.
N_AXES = 24
N_ROWS = 4096
MAX_STEPS = 4
RESTARTS = 3

CHANCE_DEVIATIONS = 5
HELD_OUT_EVERY = 5
MIN_GAIN = 1.05  # tuned: the best of several candidates is a little lucky
USUAL_K = 7  # what the candidates are clustered into before k is known


class Smoothing(NamedTuple):
    weights: Array  # for each graph; they sum to 1, or are all 0
    n_steps: int


class Smoothed(NamedTuple):
    components: Components
    runner: Runner  # it keeps the smoothed scores of all rows
    graph_weights: Array
    unsmoothed: Array | None  # the training rows' scores side by side; None if nothing changed


def smooth(components: Components, runner: Runner, sample: Sample, seed: int) -> Smoothed:
    """Neighbourhoods take all rows, so this passes over them."""
    log.info("Forming neighbourhoods")
    views = runner.views
    n_spatial = int(views.coordinates is not None)
    walking = RandomWalk(n_spatial * SPATIAL_NEIGHBOURS, TIE_MARGIN, np.ones(0))
    graphs = walking.graphs(views.coordinates, runner.batch, views.graphs)
    wanted = ["present", *components.names]
    present, *tables = runner.run(Pipeline(components.stages), wanted).values()
    is_whole = len(tables) == 1 and present.all()
    joined = tables[0] if is_whole else Concatenate(sample.view_order)(present, *tables)
    keys = content_keys(views, seed)
    weights, n_steps = choose_smoothing(joined, graphs, n_spatial, keys, sample.rows, seed)
    if not n_steps:
        return Smoothed(components, runner, weights, None)

    unsmoothed = joined[sample.rows]
    del joined
    walk = mixed_walk(graphs, weights)
    names = [f"view{view}/smoothed" for view in range(len(tables))]
    stages = [stage(replace(walking, weights=weights), ["coordinates", "batch", "graphs"], "walk")]
    known = {"present": present}
    for view, (source, name) in enumerate(zip(components.names, names, strict=True)):
        step = Smooth(view, n_steps)
        stages.append(stage(step, ["walk", "present", source], name))
        known[name] = step(walk, present, tables.pop(0))
    smoothed = [known[name][sample.rows] for name in names]
    term = f"smoothing over a {n_steps}-step random walk"
    changed = components.changed(smoothed, names, stages, term)
    return Smoothed(changed, replace(runner, known=known), weights, unsmoothed)


def choose_smoothing(
    scores: Array,
    graphs: list[Sparse],
    n_spatial: int,
    keys: Array,
    rows: Array,
    seed: int,
) -> Smoothing:
    """`scores` and the graphs have all samples, and `rows` are random ones.

    A graph whose neighbours are no more alike than strangers is dropped. The others are tried
    alone and together. A clustering is as good as the product of its predictability from the
    unsmoothed scores and its modularity on links that the smoothing did not use.
    """
    rows = rows[:N_ROWS]
    unsmoothed = scores[rows] - scores[rows].mean(axis=0)
    points = project(scores, leading_axes(gram(unsmoothed), N_AXES))
    is_trusted = np.array([_is_autocorrelated(points, graph, rows) for graph in graphs])
    none = Smoothing(np.zeros(len(graphs)), 0)
    if not is_trusted.any():
        return none

    # In space, any two links are close, so holding some out would hide nothing.
    seen = graphs[:n_spatial] + [_links(g, keys, is_held_out=False) for g in graphs[n_spatial:]]
    unseen = graphs[:n_spatial] + [_links(g, keys, is_held_out=True) for g in graphs[n_spatial:]]
    trusted = [unseen[graph][rows] for graph in np.flatnonzero(is_trusted)]
    ridge = LeaveOneOutRidge(unsmoothed)
    k = min(USUAL_K, len(rows))

    def merit(smoothed: Array) -> float:
        mean = smoothed[rows].mean(axis=0)
        drawn = unit_rows(smoothed[rows] - mean)
        labels = kmeans(drawn, k, np.random.default_rng(seed), RESTARTS)
        centres = group_means(drawn, labels, k)
        modularities = []
        for links in trusted:
            ends, places = np.unique(links.indices, return_inverse=True)
            end_labels = nearest(unit_rows(smoothed[ends] - mean), centres, 1)[0][places, 0]
            modularities.append(_modularity(links, labels, end_labels, k))
        return max(ridge.predictability(labels), 0) * float(np.mean(modularities))

    mixtures = list(np.eye(len(graphs))[is_trusted])
    if len(mixtures) > 1:
        mixtures.append(is_trusted / is_trusted.sum())
    best, best_merit = none, MIN_GAIN * merit(points)
    for weights in mixtures:
        walk = mixed_walk(seen, weights)
        smoothed = points
        for n_steps in range(1, MAX_STEPS + 1):
            smoothed = project(walk, smoothed)
            if (found := merit(smoothed)) > best_merit:
                best, best_merit = Smoothing(weights, n_steps), found
    return best


def _is_autocorrelated(points: Array, graph: Sparse, rows: Array) -> bool:
    """A test of Moran's I over all components, with the variance that strangers would give."""
    own = points[rows] - points[rows].mean(axis=0)
    links = graph[rows]
    around = project(links, points) - np.outer(links.sum(axis=1), points[rows].mean(axis=0))
    products = np.einsum("ij,ij->i", own, unit_rows(around))
    # A link may count from both of its ends, hence the 2.
    return bool(products.sum() > CHANCE_DEVIATIONS * np.sqrt(2 * squared_norms(products[None])[0]))


def _links(graph: Sparse, keys: Array, is_held_out: bool) -> Sparse:
    """A hash of its two ends decides whether a link is held out."""
    sums = keys.repeat(np.diff(graph.indptr)) + keys[graph.indices]
    is_kept = (scramble(sums) % HELD_OUT_EVERY == 0) == is_held_out
    kept = sparse.csr_array(with_values(graph, graph.data * is_kept), copy=True)
    kept.eliminate_zeros()
    return kept


def _modularity(links: Sparse, labels: Array, end_labels: Array, k: int) -> float:
    """Every node has the same say, however many links it has."""
    degrees = np.diff(links.indptr)
    weights = links.data / links.sum(axis=1).repeat(degrees)
    pairs = np.bincount(labels.repeat(degrees) * k + end_labels, weights, k * k).reshape(k, k)
    pairs = pairs / (pairs.sum() + TINY)
    return float(np.trace(pairs) - pairs.sum(axis=0) @ pairs.sum(axis=1))
