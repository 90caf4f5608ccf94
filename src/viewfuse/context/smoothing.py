"""How far to smooth, and over which graphs. Candidates are judged on what they have not touched."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from viewfuse._linalg.dense import TINY, unit_rows
from viewfuse._linalg.distances import nearest
from viewfuse._linalg.eigen import leading_axes
from viewfuse._linalg.products import gram, project, squared_norms
from viewfuse._runtime.threads import in_parallel
from viewfuse._runtime.types import Array, Sparse, with_values
from viewfuse.cluster.kmeans import group_means, kmeans
from viewfuse.cluster.ridge import LeaveOneOutRidge
from viewfuse.context.components import Components
from viewfuse.context.covariates import within_batches
from viewfuse.context.overlay import overlay_notes
from viewfuse.data.hashing import scramble
from viewfuse.data.sampling import Sample, content_keys
from viewfuse.graph.smoothing import RandomWalk, Smooth, mixed_walk, site_means, sites_of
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
CHANCE_CONTRASTS = 0.1  # tuned
CLEAR = 0.85  # tuned: the predictability of clusters that need no smoothing
TRIED_K = (2, 3, 4, 5, 6, 7)  # since k is not known yet
SMOOTHED_K = (3, 7)  # some of those, which bounds the cost


class Neighbourhoods(NamedTuple):
    """Of all samples."""

    graphs: list[Sparse]
    n_spatial: int  # 1 if the first graph is that of the coordinates, else 0
    sites: Array
    sections: Array  # each sample's batch, where there are coordinates
    keys: Array  # random numbers that the samples' values decide


class _Merit(NamedTuple):
    predictability: float  # from the unsmoothed scores
    n_contrasts: float  # that those predict
    modularity: float  # on links that the smoothing did not use

    @property
    def value(self) -> float:
        return max(self.predictability, 0) * self.modularity

    def outdoes(self, finer: "_Merit") -> bool:
        """Whether the finer clustering is worse, and adds only patches that nothing predicts."""
        return self.value > finer.value and self.n_contrasts + CHANCE_CONTRASTS > finer.n_contrasts


class Smoothing(NamedTuple):
    weights: Array  # for each graph; they sum to 1, or are all 0
    n_steps: int


class Smoothed(NamedTuple):
    components: Components
    runner: Runner  # it keeps the smoothed scores of all rows
    graph_weights: Array
    unsmoothed: Array | None  # the training rows' scores side by side; None if nothing changed
    notes: tuple[str, ...]


def smooth(components: Components, runner: Runner, sample: Sample, seed: int) -> Smoothed:
    """Neighbourhoods take all rows, so this passes over them."""
    log.info("Forming neighbourhoods")
    views = runner.views
    n_spatial = int(views.coordinates is not None)
    walking = RandomWalk(n_spatial * SPATIAL_NEIGHBOURS, TIE_MARGIN, np.ones(0))
    sites = sites_of(views.coordinates, runner.batch)
    graphs = walking.graphs(views.coordinates, runner.batch, views.graphs, sites)
    wanted = ["present", *components.names]
    present, *tables = runner.run(Pipeline(components.stages), wanted).values()
    is_whole = len(tables) == 1 and present.all()
    joined = tables[0] if is_whole else Concatenate(sample.view_order)(present, *tables)
    keys = content_keys(views, seed)
    rows = sample.rows[:N_ROWS]
    scores = joined[rows] - joined[rows].mean(axis=0)
    points = project(joined, leading_axes(gram(scores), N_AXES))
    neighbourhoods = Neighbourhoods(graphs, n_spatial, sites, n_spatial * runner.batch, keys)
    weights, n_steps = choose_smoothing(scores, points, neighbourhoods, rows, seed)
    notes = []
    if n_spatial and views.batch is None:
        notes += overlay_notes(points, graphs[0], sites, rows)
    if not n_steps:
        notes.append("The neighbourhoods do not help to find clusters, and were not used.")
        return Smoothed(components, runner, weights, None, tuple(notes))
    if not (n_spatial and weights[0]):
        sites = np.arange(len(views))

    unsmoothed = joined[sample.rows]
    del joined, points
    walk = mixed_walk(graphs, weights)
    names = [f"view{view}/smoothed" for view in range(len(tables))]
    walking = replace(walking, weights=weights)
    stages = [stage(walking, ["coordinates", "batch", "graphs"], "walk", "sites")]
    known = {"present": present}
    for view, (source, name) in enumerate(zip(components.names, names, strict=True)):
        step = Smooth(view, n_steps)
        stages.append(stage(step, ["walk", "sites", "present", source], name))
        known[name] = step(walk, sites, present, tables.pop(0))
    smoothed = [known[name][sample.rows] for name in names]
    term = f"smoothing over a {n_steps}-step random walk"
    changed = components.changed(smoothed, names, stages, term)
    return Smoothed(changed, replace(runner, known=known), weights, unsmoothed, tuple(notes))


def choose_smoothing(
    scores: Array, points: Array, neighbourhoods: Neighbourhoods, rows: Array, seed: int
) -> Smoothing:
    """`scores` has the random `rows`, and `points` the leading components of all samples.

    A graph whose neighbours are no more alike than strangers is dropped. The others are tried
    alone and together. A clustering is as good as the product of its predictability from the
    unsmoothed scores and its modularity on links that the smoothing did not use.
    """
    graphs, n_spatial, sites, sections, keys = neighbourhoods
    is_trusted = np.array([_is_autocorrelated(points, graph, rows) for graph in graphs])
    none = Smoothing(np.zeros(len(graphs)), 0)
    if not is_trusted.any():
        return none

    # In space, any two links are close, so holding some out would hide nothing.
    seen = graphs[:n_spatial] + [_links(g, keys, is_held_out=False) for g in graphs[n_spatial:]]
    unseen = graphs[:n_spatial] + [_links(g, keys, is_held_out=True) for g in graphs[n_spatial:]]
    trusted = [unseen[graph][rows] for graph in np.flatnonzero(is_trusted)]
    ridge = LeaveOneOutRidge(within_batches(scores, sections[rows]))

    def merit(smoothed: Array, k: int) -> _Merit:
        k = min(k, len(rows))
        mean = smoothed[rows].mean(axis=0)
        drawn = unit_rows(smoothed[rows] - mean)
        labels = kmeans(drawn, k, np.random.default_rng(seed), RESTARTS)
        centres = group_means(drawn, labels, k)
        modularities = []
        for links in trusted:
            ends, places = np.unique(links.indices, return_inverse=True)
            end_labels = nearest(unit_rows(smoothed[ends] - mean), centres, 1)[0][places, 0]
            modularities.append(_modularity(links, sections[rows], labels, end_labels, k))
        return _Merit(*ridge.judge(labels), float(np.mean(modularities)))

    mixtures = list(np.eye(len(graphs))[is_trusted])
    if len(mixtures) > 1:
        mixtures.append(is_trusted / is_trusted.sum())
    unsmoothed = dict(zip(TRIED_K, in_parallel(partial(merit, points), TRIED_K), strict=True))
    clear = [each for each in unsmoothed.values() if each.predictability > CLEAR]
    best, best_value = none, sum(unsmoothed[k].value for k in SMOOTHED_K)
    for weights in mixtures:
        walk = mixed_walk(seen, weights)
        smoothed = site_means(points, sites) if n_spatial and weights[0] else points
        for n_steps in range(1, MAX_STEPS + 1):
            smoothed = project(walk, smoothed)
            found = in_parallel(partial(merit, smoothed), SMOOTHED_K)
            value = sum(each.value for each in found)
            if value > best_value and not any(each.outdoes(found[-1]) for each in clear):
                best, best_value = Smoothing(weights, n_steps), value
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


def _modularity(links: Sparse, sections: Array, labels: Array, end_labels: Array, k: int) -> float:
    """Every node has the same say. Chance is that within a section, since no link leaves one."""
    degrees = np.diff(links.indptr)
    weights = links.data / links.sum(axis=1).repeat(degrees)
    weights /= weights.sum() + TINY
    start_labels, sections = labels.repeat(degrees), sections.repeat(degrees)
    n_cells = k * (sections.max(initial=0) + 1)
    starts, ends = (
        np.bincount(sections * k + own, weights, n_cells).reshape(-1, k)
        for own in (start_labels, end_labels)
    )
    by_chance = (starts * ends).sum(axis=1) / (starts.sum(axis=1) + TINY)
    return float(weights @ (start_labels == end_labels) - by_chance.sum())
