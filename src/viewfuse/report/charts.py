"""Plots of a fit's numbers: weights, variances, the evidence for k, convergence, known classes."""

from collections.abc import Sequence
from itertools import cycle
from math import ceil
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullLocator, ScalarFormatter
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment
from sklearn.utils.validation import check_is_fitted

from viewfuse.errors import InputError
from viewfuse.explanation.components import Components
from viewfuse.methods.base import MultiViewClustering
from viewfuse.metrics import contingency
from viewfuse.report.style import (
    ACCENT,
    INK,
    axes,
    colour_bar,
    name_legend,
    name_ticks,
    series_colours,
)

MAX_WRITTEN_SIDE = 16  # bounds the confusion matrices whose cells have room for their counts
MAX_SERIES = 8  # bounds a legend
MAX_TICKS = 40  # bounds the labels on an axis, so that they do not overlap


def view_weights(model: MultiViewClustering, *, ax: Axes | None = None) -> Axes:
    """A bar for the weight of each view.

    Parameters
    ----------
    model : fitted estimator
        Any of viewfuse's methods.
    ax : matplotlib Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from viewfuse import ViewFuse, datasets
    >>> len(view_weights(ViewFuse(3).fit(datasets.make_views(90, 3))).patches)
    3
    """
    check_is_fitted(model)
    count = len(model.view_names_)
    ax = axes(ax, 5.0, 1.0 + 0.3 * count)
    bars = ax.barh(range(count), model.view_weights_, height=0.65, color=ACCENT)
    ax.bar_label(bars, fmt="%.2f", padding=3, size=9)
    name_ticks(ax.yaxis, model.view_names_)
    ax.set(xlabel="weight", xlim=(0, 1.15 * model.view_weights_.max()), ylim=(count - 0.4, -0.6))
    return ax


def k_curve(model: MultiViewClustering, *, ax: Axes | None = None) -> Axes:
    """The evidence for each number of clusters, with the choice and the runner-up marked.

    Behind it stand the factors that it is made of.

    Parameters
    ----------
    model : fitted estimator
        Fitted with `n_clusters="auto"`.
    ax : matplotlib Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from viewfuse import ViewFuse, datasets
    >>> k_curve(ViewFuse().fit(datasets.make_views(150, 3))).get_xlabel()
    'number of clusters'
    """
    check_is_fitted(model)
    if (choice := model.k_choice_) is None:
        raise InputError("The number of clusters was given. Fit with n_clusters='auto' to plot it.")
    ax = axes(ax)
    line: dict[str, Any] = {"linewidth": 1.2, "markersize": 4}
    ax.plot(choice.candidates, choice.evidence, ".-", color=ACCENT, label="evidence", **line)
    for (name, factor), style in zip(choice.factors.items(), cycle(["-", "--", ":"])):
        ax.plot(choice.candidates, factor, style, color=INK, label=name, linewidth=0.7)
    for k, role, fill in [
        (choice.best, "chosen", ACCENT),
        (choice.runner_up, "runner-up", "white"),
    ]:
        if k is not None:
            evidence = choice.evidence[choice.candidates == k]
            ax.plot(k, evidence, "o", color=ACCENT, mfc=fill, markersize=9, label=f"{role}: {k}")
    title = None if choice.has_structure else "no clear structure"
    ax.legend(frameon=False, fontsize=8, title=title)
    ax.set(xlabel="number of clusters", ylabel="evidence and its factors")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    low, high = min(choice.candidates), max(choice.candidates)
    if high > 15 * low:  # else the small numbers, where most answers lie, crowd into a corner
        ax.set_xscale("log")
        ax.set_xticks([k for k in (2, 3, 5, 10, 20, 30, 50, 100, 200, 500) if low <= k <= high])
        ax.xaxis.set(major_formatter=ScalarFormatter(), minor_locator=NullLocator())
    return ax


def convergence(model: MultiViewClustering, *, ax: Axes | None = None) -> Axes:
    """The objective of a published method after each iteration.

    Parameters
    ----------
    model : fitted estimator
        One with an `objective_`: any but `ViewFuse` and `SNF`.
    ax : matplotlib Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from viewfuse import LRELAMVSC, datasets
    >>> convergence(LRELAMVSC(3).fit(datasets.make_views(90, 3))).get_ylabel()
    'objective'
    """
    if not hasattr(model, "objective_"):
        raise InputError(
            "The model has no objective. All methods but ViewFuse and SNF have one, after `fit`."
        )
    ax = axes(ax)
    ax.plot(np.arange(len(model.objective_)) + 1, model.objective_, ".-", color=ACCENT, ms=4)
    ax.set(xlabel="iteration", ylabel="objective")
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return ax


def confusion(
    truth: ArrayLike,
    labels: ArrayLike,
    *,
    names: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Known classes against clusters, ordered so that the best matches form the diagonal.

    Parameters
    ----------
    truth : (n_samples,) array
        Known classes. Samples marked None or NaN are left out.
    labels : (n_samples,) array
        Each sample's cluster.
    names : list of str, optional
        A name for each cluster number, such as `model.names_`.
    ax : matplotlib Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib Axes
        The axes that were drawn on.

    Examples
    --------
    >>> ax = confusion(["b", "b", "a"], [0, 0, 1])
    >>> [tick.get_text() for tick in ax.get_yticklabels()]
    ['b', 'a']
    """
    counts, classes, clusters = contingency(truth, labels)
    position = counts.argmax(axis=1) + 0.5  # a class without a match follows its main cluster
    matched, partners = linear_sum_assignment(counts, maximize=True)
    position[matched] = partners
    order = np.argsort(position, kind="stable")
    counts = counts[order]
    classes = classes[order]
    shares = counts / counts.sum(axis=1, keepdims=True)

    ax = axes(ax, 5.4, 4.4)
    image = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    if names is not None:
        clusters = np.array([*names, "-1"], object)[clusters]
        ax.tick_params(axis="x", labelrotation=90)
    for axis, own, most in [(ax.yaxis, classes, MAX_TICKS), (ax.xaxis, clusters, MAX_TICKS // 2)]:
        shown = np.arange(0, len(own), ceil(len(own) / most))
        name_ticks(axis, own[shown], shown, size=9 if len(shown) <= MAX_WRITTEN_SIDE else 7)
    if max(counts.shape) <= MAX_WRITTEN_SIDE:
        size = min(9.0, 330 / len(clusters) / len(str(counts.max())))
        for row, column in zip(*np.nonzero(counts), strict=True):
            colour = "white" if shares[row, column] > 0.55 else INK
            count = str(counts[row, column])
            ax.text(column, row, count, ha="center", va="center", size=size, color=colour)
    ax.set(xlabel="cluster", ylabel="known class")
    ax.spines[:].set_visible(False)
    colour_bar(ax, image, "share of the class")
    return ax


def variance(found: Components, *, ax: Axes | None = None) -> Axes:
    """A bar for each component, divided by what each view contributes to it.

    Parameters
    ----------
    found : Components
        From `viewfuse.components`, or `explain(...).components`.
    ax : matplotlib Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from viewfuse import ViewFuse, components, datasets
    >>> views = datasets.make_views(90, 3)
    >>> variance(components(ViewFuse(3).fit(views), views)).get_xlabel()
    'component'
    """
    shares = 100 * found.variance
    if shares.shape[1] > MAX_SERIES:
        named = shares.sum().nlargest(MAX_SERIES - 1).index
        shares = shares[named].assign(**{"all others": shares.drop(columns=named).sum(axis=1)})
    starts = shares.cumsum(axis=1) - shares
    ax = axes(ax, 5.2, 3.6)
    bars = [
        ax.bar(shares.index, shares[name], bottom=starts[name], color=colour)
        for name, colour in zip(shares, series_colours(shares.shape[1]), strict=True)
    ]
    name_legend(ax, bars, shares.columns)
    ax.set(xlabel="component", ylabel="variance explained, %", xticks=shares.index)
    return ax
