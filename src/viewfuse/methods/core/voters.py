"""From a place in the embedding to a cluster, a runner-up and a confidence."""

from dataclasses import dataclass, replace

import numpy as np

from viewfuse._linalg.dense import TINY
from viewfuse._linalg.distances import nearest
from viewfuse._linalg.products import project, squared_norms
from viewfuse._linalg.top_k import largest
from viewfuse._runtime.threads import in_parallel
from viewfuse._runtime.types import Array
from viewfuse.cluster.kmeans import group_means, lloyd

DISTANCE_BUDGET = 2**28  # samples times voters; it keeps labelling linear in the samples
MIN_VOTERS = 1024
MIN_VOTERS_PER_CLUSTER = 8
MAX_VOTES = 10


@dataclass(frozen=True)
class Voters:
    """Labelled points: the training rows, or for large data the centres of small groups of them."""

    points: Array
    labels: Array
    centres: Array  # one for each cluster
    n_votes: int

    @classmethod
    def fit(cls, embedding: Array, labels: Array, k: int, n_samples: int) -> "Voters":
        """Rows must come in random order. `n_samples` is how many rows will be labelled."""
        centres = group_means(embedding, labels, k)
        share = max(DISTANCE_BUDGET // n_samples, MIN_VOTERS) / len(labels)

        def condense(cluster: int) -> Array:
            members = embedding[labels == cluster]
            seeds = members[: max(round(share * len(members)), MIN_VOTERS_PER_CLUSTER)].copy()
            if len(seeds) < len(members):
                lloyd(members, seeds, 4)
            return seeds

        groups = (
            in_parallel(condense, range(k))
            if share < 1
            else [embedding[labels == cluster] for cluster in range(k)]
        )
        sizes = [len(group) for group in groups]
        n_votes = int(np.clip(sum(sizes) // k // 2, 1, MAX_VOTES))
        return cls(
            np.vstack(groups), np.repeat(np.arange(k, dtype=np.int32), sizes), centres, n_votes
        )

    def renumbered(self, new_numbers: Array) -> "Voters":
        centres = self.centres[np.argsort(new_numbers)]
        return replace(self, labels=new_numbers[self.labels], centres=centres)

    def __call__(self, embedding: Array) -> tuple[Array, Array, Array]:
        """Each row's cluster, its second-best cluster, and a confidence in [0, 1].

        Nearer voters count for more, so a training row keeps its label. Confidence ignores that:
        it is the mean of the cluster's lead in plain votes and its lead in distance to centres.
        """
        n, k = len(embedding), len(self.centres)
        indices, squares = nearest(embedding, self.points, self.n_votes)
        rows, choices = np.arange(n), self.labels[indices]
        cells = (choices + k * rows[:, None]).ravel()
        weighted = np.bincount(cells, 1 / (squares.ravel() + 1e-12) ** 2, n * k).reshape(n, k)
        labels = weighted.argmax(axis=1).astype(np.int32)

        distances = project(embedding, -2 * self.centres.T)
        distances += squared_norms(self.centres)
        distances += squared_norms(embedding)[:, None]
        own = np.abs(distances[rows, labels])[:, None]
        support = np.bincount(cells, minlength=n * k).reshape(n, k).astype(np.float32)
        support /= self.n_votes
        support += (own - distances) / (own + np.abs(distances) + TINY)
        own_support = support[rows, labels]
        support[rows, labels] = -2
        runner_up, rival_support = largest(support, 1)
        return labels, runner_up[:, 0], ((own_support - rival_support[:, 0] + 2) / 4).clip(0, 1)
