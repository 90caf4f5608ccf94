"""The label-free score of any clustering of some data, the same for every method."""

import numpy as np
from numpy.typing import ArrayLike

from viewfuse._runtime.threads import claim_cores
from viewfuse.cluster.ridge import LeaveOneOutRidge
from viewfuse.cluster.spaces import MAX_NEIGHBOURS
from viewfuse.cluster.validity import validity
from viewfuse.data.labels import as_labels_of
from viewfuse.data.sampling import Sample
from viewfuse.errors import InputError
from viewfuse.graph.affinity import adaptive_graph
from viewfuse.graph.neighbours import distinct_neighbours
from viewfuse.model.intake import Intake
from viewfuse.preprocess.joint import leading_directions

SCORED_ROWS = 8192  # bounds the cost


class Scorer:
    """The validity index on a sample of rows, in the joint PCA of a model."""

    def __init__(self, intake: Intake, k: int, seed: int) -> None:
        runner, pipeline = intake
        if runner.views.present.any(axis=1).sum() < 2:
            raise InputError("There is 1 sample. Scoring takes at least 2.")
        self._n_samples = len(runner.views)
        # Some models of early releases hold no joint PCA.
        name = "joint/scores" if pipeline.step_for("joint/scores") else "embedding"
        with claim_cores():
            sample = Sample.draw(runner.views, SCORED_ROWS, seed)
            self._rows = sample.rows
            scores = runner.run(pipeline, [name], sample.rows)[name]
            points = leading_directions(scores, 2 * k)
            count = int(np.clip(len(points) // k, 2, MAX_NEIGHBOURS))
            self._graph = adaptive_graph(*distinct_neighbours(points, count, sample.identities))
            self._ridge = LeaveOneOutRidge(scores)

    def __call__(self, labels: ArrayLike) -> float:
        drawn = as_labels_of(labels, self._n_samples)[self._rows]
        with claim_cores():
            return validity(self._graph, self._ridge, np.unique(drawn, return_inverse=True)[1])
