"""The t-SNE map of a model's samples. It is made once, so that both pages show the same one."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from viewfuse._linalg.distances import nearest
from viewfuse._runtime.rows import take_rows
from viewfuse._runtime.threads import claim_cores
from viewfuse._runtime.types import Array
from viewfuse.data import Views
from viewfuse.data.sampling import stratified_rows
from viewfuse.methods.base import MultiViewClustering
from viewfuse.report.tsne import map_points

MAP_ROWS = 4000  # bounds the time to make the map
N_GUIDES = 4  # tuned: the mapped neighbours among which a further sample is placed


class SampleMap(NamedTuple):
    rows: Array
    embedded: Array
    positions: Array

    def place(self, rows: Array, embedded: Array) -> Array:
        """The positions of any samples. Those that are not on the map join their neighbours."""
        origin = self.embedded.mean(axis=0)
        with claim_cores():
            count = min(N_GUIDES, len(self.rows))
            guides, squared_distances = nearest(embedded - origin, self.embedded - origin, count)
        around = self.positions[guides]
        # A guide that lies far from the nearest would draw the sample into empty space.
        apart = np.square(around - around[:, :1]).sum(axis=2)
        weights = 1 / (squared_distances.clip(1e-12) * (1 + apart / 4))
        placed = np.einsum("ng,ngd->nd", weights / weights.sum(axis=1, keepdims=True), around)
        _, asked, mapped = np.intersect1d(rows, self.rows, return_indices=True)
        placed[asked] = self.positions[mapped]
        return np.asarray(placed)


# By estimator, with the labels that it had then: a new fit must not get the old map.
_MAPS: WeakKeyDictionary[MultiViewClustering, tuple[Array, SampleMap]] = WeakKeyDictionary()


def sample_map(model: MultiViewClustering) -> SampleMap:
    if model not in _MAPS or _MAPS[model][0] is not model._labels:
        rows, embedded = drawn(model, MAP_ROWS)
        _MAPS[model] = model._labels, SampleMap(rows, embedded, map_points(embedded))
    return _MAPS[model][1]


def drawn(model: MultiViewClustering, size: int) -> tuple[Array, Array]:
    """About `size` rows of all clusters, and their embedding, which may not be in memory."""
    results = np.nan_to_num(np.column_stack([model.confidence_, model.disagreement_]))
    rows = stratified_rows(Views([results]), model.labels_, size)
    return rows, take_rows(model.embedding_, rows)
