"""Cluster labels that a caller gives."""

import numpy as np
from numpy.typing import ArrayLike

from viewfuse._runtime.types import Array
from viewfuse.errors import InputError


def as_labels_of(labels: ArrayLike, n_samples: int) -> Array:
    labels = np.asarray(labels)
    if labels.shape != (n_samples,):
        raise InputError(
            f"The labels have shape {labels.shape}. Give one for each of the {n_samples} samples."
        )
    return labels


def numbered(labels: ArrayLike, n_samples: int) -> tuple[Array, Array]:
    """The distinct labels, and each sample's position among them. -1 is no label, and stays."""
    labels = as_labels_of(labels, n_samples)
    has_cluster = labels != -1 if labels.dtype.kind in "if" else np.ones(n_samples, bool)
    numbers = np.full(n_samples, -1)
    clusters, numbers[has_cluster] = np.unique(labels[has_cluster], return_inverse=True)
    return clusters, numbers
