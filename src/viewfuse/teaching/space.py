"""The space in which answers spread: a random sample of rows, the anchors, and their kNN graph."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from viewfuse._linalg.dense import TINY, scale_rows, unit_rows
from viewfuse._linalg.eigen import leading_axes
from viewfuse._linalg.products import gram, project, squared_norms
from viewfuse._runtime.types import Array, Sparse
from viewfuse.cluster.kmeans import group_means, kmeans
from viewfuse.cluster.spaces import DIMENSIONS_PER_CLUSTER, MIN_DIMENSIONS
from viewfuse.data import Views
from viewfuse.data.sampling import Sample, random_rows
from viewfuse.graph.affinity import symmetric
from viewfuse.model.running import Results, run_from
from viewfuse.pipeline import Pipeline, Stage, Step, apply, chain
from viewfuse.preprocess.joint import l2_epsilon
from viewfuse.preprocess.steps import AsFloats, Linear, ScaleColumns, SoftNormaliseRows
from viewfuse.teaching.steps import interpolation

MAX_ANCHORS = 4096  # bounds the cost
N_NEIGHBOURS = 4, 12  # tuned: the fewest and the most
WALK_STEPS = 20  # tuned
WALK_WIDTH = 64  # tuned: so many random mixtures keep the angles between walks
LARGEST = 1e15  # its square is finite in float32

JOINT_COMPONENTS = "joint/components"  # which models of earlier releases lack
PREFIX = "taught/"  # of every value that only a taught model has
LOCATION = SCORES, COMPONENTS, EMBEDDING = "taught/scores", "taught/components", "taught/embedding"
RECALLED, VALUES, REACH = "taught/recalled", "taught/values", "taught/reach"


@dataclass(frozen=True)
class Space:
    """Some rows in random order, and the stages that bring any others to their scale."""

    stages: Pipeline
    scores: Array  # softly normalised
    points: Array  # their leading components and the embedding, side by side
    labels: Array  # the clusters that were found without answers

    @property
    def n_neighbours(self) -> int:
        half_a_cluster = len(self.labels) // (self.labels.max() + 1) // 2
        return int(np.clip(half_a_cluster, *N_NEIGHBOURS))

    @cached_property
    def graph(self) -> Sparse:
        return symmetric(interpolation(self.points, self.points, self.n_neighbours))

    @cached_property
    def walk(self) -> Sparse:
        return scale_rows(self.graph, 1 / self.graph.sum(axis=1))

    @cached_property
    def smoothed(self) -> Array:
        """The direction of the mean scores of each row's neighbours."""
        return unit_rows(project(self.walk, self.scores))

    @cached_property
    def diffused(self) -> Array:
        """Two rows' cosine is about that of the places where long walks from them end."""
        rng = np.random.default_rng(0)
        mixtures = rng.standard_normal((len(self.labels), WALK_WIDTH), np.float32)
        for _ in range(WALK_STEPS):
            mixtures = project(self.walk, mixtures)
        return unit_rows(mixtures - mixtures.mean(axis=0))

    @cached_property
    def memberships(self) -> Array:
        return indicators(self.labels, self.labels.max() + 1)

    @property
    def features(self) -> tuple[Array, Array, Array]:
        """What other rows take over from their nearest anchors."""
        return self.smoothed, self.diffused, self.memberships

    def locate(self, values: Results) -> tuple[Array, Array]:
        """The scores and the points of other rows."""
        read = {each.inputs[0] for each in self.stages} - {each.outputs[0] for each in self.stages}
        found = run_from(self.stages, {name: values[name] for name in read}, LOCATION)
        return found[SCORES], np.hstack([found[COMPONENTS], found[EMBEDDING]])

    def typical(self, rows: Array, count: int) -> Array:
        """Divide these rows into `count` groups, and take each one's most central row."""
        if count >= len(rows):
            return rows
        profile = self._profile[rows]
        groups = kmeans(profile, count, np.random.default_rng(0), restarts=1, max_iter=20)
        distances = squared_norms(profile - group_means(profile, groups, count)[groups])
        # The two rows of a pair are equally central, so rounding must not choose.
        order = np.lexsort((distances.round(4), groups))
        _, firsts, sizes = np.unique(groups[order], return_index=True, return_counts=True)
        return rows[order[firsts[np.argsort(-sizes, kind="stable")]]]

    @cached_property
    def _profile(self) -> Array:
        smoothed = unit_rows(project(self.walk, self.smoothed))
        return np.hstack([self.points, smoothed * 2**0.5, self.memberships])


def fit_space(values: Results, source: str, factors: Array | None = None) -> Space:
    """With `factors` for the source's columns, the embedding that ignores them is replaced."""
    labels = values["labels"]
    scaling = normalising(values[source], factors)
    scores = apply(scaling, values[source])

    count = max(DIMENSIONS_PER_CLUSTER * (labels.max() + 1), MIN_DIMENSIONS)
    axes = leading_axes(gram(scores - scores.mean(axis=0)), count)
    pca = Linear(np.ascontiguousarray(axes, np.float32))
    reducing = [pca, *normalising(pca(scores))[1:]]
    components = apply(reducing, scores)

    stages: list[Stage] = [*chain(scaling, source, SCORES), *chain(reducing, SCORES, COMPONENTS)]
    embedding = values["embedding"]
    if factors is not None:
        stages += chain([AsFloats(is_sparse=False)], COMPONENTS, "embedding")
        embedding = components
    evening = normalising(embedding)
    stages += chain(evening, "embedding", EMBEDDING)
    points = np.hstack([components, apply(evening, embedding)])
    return Space(Pipeline(stages), scores, points, labels)


def normalising(table: Array, factors: Array | None = None) -> list[Step]:
    """Centre the columns, weigh them, and bring the rows to about unit length."""
    means = table.mean(axis=0)
    factors = np.ones_like(means) if factors is None else factors
    covariance = gram((table - means) * factors) / len(table)
    variance = max(np.trace(covariance), 1e-12)
    return [
        AsFloats(is_sparse=False),
        ScaleColumns(means, means, np.float32(factors / np.sqrt(variance)), LARGEST),  # type: ignore[arg-type]
        SoftNormaliseRows(l2_epsilon(covariance / variance + TINY)),
    ]


def source_of(pipeline: Pipeline) -> str:
    """Some models of early releases hold no joint PCA."""
    return "joint/scores" if pipeline.step_for("joint/scores") else "embedding"


def untaught(pipeline: Pipeline) -> Pipeline:
    """The stages as they were before any answers."""
    is_taught = [each.outputs[0].startswith(PREFIX) for each in pipeline]
    return Pipeline(pipeline[: is_taught.index(True)]) if any(is_taught) else pipeline


def drawn_rows(views: Views, size: int, seed: int) -> Array:
    """Rows that have values, in an order that is random whatever the caller's was."""
    if len(views) <= size:
        return Sample.draw(views, size, seed).rows
    return random_rows(views, size, seed, among=np.asarray(views.present.any(axis=1)))


def rows_of(values: Results, rows: Array) -> Results:
    return {name: value[rows] for name, value in values.items()}


def indicators(labels: Array, count: int) -> Array:
    return (labels[:, None] == np.arange(count)).astype(np.float32)
