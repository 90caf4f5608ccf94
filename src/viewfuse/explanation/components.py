"""The principal components of all views together, and what each view and feature gives to them."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from viewfuse._linalg.dense import descending_eigh, fix_signs
from viewfuse._linalg.products import gram, squared_norms
from viewfuse._linalg.top_k import largest
from viewfuse._runtime.threads import claim_cores, in_parallel
from viewfuse._runtime.types import Array
from viewfuse.data import Views
from viewfuse.data.sampling import random_rows
from viewfuse.errors import InputError
from viewfuse.explanation.markers import feature_names
from viewfuse.fitting.parameters import whole
from viewfuse.methods.base import MultiViewClustering
from viewfuse.methods.fitted import fitted_views
from viewfuse.preprocess.joint import column_blocks
from viewfuse.preprocess.kinds import spec_of
from viewfuse.preprocess.pca import SUMMARY_COMPONENTS, fit_pca
from viewfuse.preprocess.recipes import STANDARD
from viewfuse.preprocess.scaling import fit_scaling

N_ROWS = 4096  # bounds the cost


class Components(NamedTuple):
    """The outcome of `components`.

    Attributes
    ----------
    variance : DataFrame, components by views
        The share of all weighted variance that a view contributes to a component.
    loadings : DataFrame
        "component", "view", "feature" and "loading", largest in size first. Over all features of
        all views, a component's squared loadings sum to 1.
    """

    variance: pd.DataFrame
    loadings: pd.DataFrame


def components(
    model: MultiViewClustering, X: Any, *, n_components: int = 10, top: int = 10
) -> Components:
    """A multiblock PCA of the scaled views, each with its weight in the model.

    It is taken on up to 4,096 samples, before any batch correction or smoothing.

    Parameters
    ----------
    model : a fitted estimator
    X : Views, or any input of `fit`
        The data that it was fitted on.
    n_components : int, default 10
    top : int, default 10
        The most loadings to list for each component and view.

    Returns
    -------
    Components
        The tables `variance` and `loadings`.

    Examples
    --------
    >>> from viewfuse import ViewFuse, datasets
    >>> views = datasets.make_views(150, 3)
    >>> components(ViewFuse(3).fit(views), views, n_components=2).variance.shape
    (2, 3)
    """
    whole(1, SUMMARY_COMPONENTS).check("n_components", n_components)
    whole(1).check("top", top)
    views = fitted_views(model, X)
    drawn = views.in_memory(random_rows(views, N_ROWS))
    with claim_cores():
        parts = in_parallel(lambda view: _view_pca(model, drawn, view), range(len(views.names)))
        scores, view_axes = zip(*parts, strict=True)
        variances, axes = descending_eigh(gram(np.hstack(scores)) / len(drawn), n_components)
    axes = fix_signs(axes)
    blocks = column_blocks([own.shape[1] for own in scores], np.arange(len(scores)))
    numbers = pd.RangeIndex(1, len(variances) + 1, name="component")
    shares = np.column_stack([variances.clip(0) * squared_norms(axes[block].T) for block in blocks])
    loadings = [
        _top_loadings((own @ axes[block]).T, views, view, top)
        for view, (own, block) in enumerate(zip(view_axes, blocks, strict=True))
    ]
    return Components(
        pd.DataFrame(shares, numbers, pd.Index(views.names, name="view")),
        pd.concat(loadings).sort_values("component", kind="stable", ignore_index=True),
    )


def _view_pca(model: MultiViewClustering, views: Views, view: int) -> tuple[Array, Array]:
    """Scores on the scale at which the whole view has its weight as its variance, and unit axes."""
    settings = model._fitted_settings()[view]
    has_view = views.present[:, view]
    table = views.tables[view][has_view]
    nothing = np.zeros((len(views), 1), np.float32), np.zeros((table.shape[1], 1))
    if has_view.sum() < 2:
        return nothing
    try:
        profile = spec_of(table, settings.kind, settings.missing_values)
        pca = fit_pca(fit_scaling(table, profile, STANDARD, ""), SUMMARY_COMPONENTS, 0, seed=0)
    except InputError:  # these rows are all alike
        return nothing
    if not (length := np.linalg.norm(pca.step.matrix[:, 0])):
        return nothing
    scores = np.zeros((len(views), pca.scores.shape[1]), np.float32)
    scores[has_view] = pca.scores * np.sqrt(model.view_weights_[view]) / length
    return scores, pca.step.matrix / length


def _top_loadings(loadings: Array, views: Views, view: int, top: int) -> pd.DataFrame:
    columns, _ = largest(np.abs(loadings), min(top, loadings.shape[1]))
    return pd.DataFrame(
        {
            "component": np.arange(1, len(columns) + 1).repeat(columns.shape[1]),
            "view": views.names[view],
            "feature": feature_names(views, view, columns.ravel()),
            "loading": np.take_along_axis(loadings, columns, axis=1).ravel(),
        }
    )
