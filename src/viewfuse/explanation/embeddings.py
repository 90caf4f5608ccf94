"""Which features are the dimensions of an embedding, and so mean nothing to a reader."""

import re

import numpy as np
from scipy import sparse

from viewfuse._runtime.rows import take_rows
from viewfuse._runtime.types import Array
from viewfuse.data import Views

GLANCED_ROWS = 32
MIN_DIMENSIONS = 8  # fewer may be the proteins PC1 and PC2, or the direction of the wind
UNIT_TOLERANCE = 0.02  # allows for vectors that were rounded or quantised

_KINDS = "pca?|lsi|svd|umap|t_?sne|scvi|harmony|latent|emb|embed|embeddings?"
_DIMENSION = re.compile(rf"(.*[\W_])?({_KINDS}|dim|dimension)[\W_]?\d+", re.IGNORECASE)
_VIEW = re.compile(rf"(.*[\W_])?({_KINDS})", re.IGNORECASE)


def embedding_columns(views: Views, view: int) -> Array:
    """Mark them by how the view was made, by names, or by signed rows that all have length 1."""
    encoding, features = views.encodings[view], views.features[view]
    width = views.tables[view].shape[1]
    if encoding is not None and encoding.is_text:
        return np.full(width, not encoding.counts_words)
    if features is not None:
        is_named_so = np.array([bool(_DIMENSION.fullmatch(feature)) for feature in features])
        if is_named_so.sum() >= min(MIN_DIMENSIONS, width):
            return is_named_so
    elif _VIEW.fullmatch(views.names[view]):
        return np.ones(width, bool)
    return np.full(width, width >= MIN_DIMENSIONS and _has_unit_rows(views, view))


def _has_unit_rows(views: Views, view: int) -> bool:
    rows = take_rows(views.tables[view], np.flatnonzero(views.present[:, view])[:GLANCED_ROWS])
    if sparse.issparse(rows) or not (rows < 0).any() or np.abs(rows).max() > 1:
        return False
    return bool(np.allclose(np.linalg.norm(rows, axis=1), 1, rtol=0, atol=UNIT_TOLERANCE))
