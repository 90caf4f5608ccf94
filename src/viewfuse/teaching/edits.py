"""Edits that need no answers: rename and merge, cut at another level, split, and renumber."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from viewfuse._runtime.types import Array
from viewfuse.cluster.agglomeration import agglomerate
from viewfuse.cluster.hierarchy import Hierarchy, fit_hierarchy
from viewfuse.cluster.kmeans import group_means, kmeans
from viewfuse.cluster.ridge import LeaveOneOutRidge
from viewfuse.cluster.spaces import MAX_NEIGHBOURS
from viewfuse.cluster.spectral import spectral_cut
from viewfuse.cluster.validity import validity
from viewfuse.errors import InputError, quoted
from viewfuse.graph.affinity import adaptive_graph
from viewfuse.graph.neighbours import neighbours
from viewfuse.model.model import DECISIONS, UNASSIGNED, Assignment, Edit, Model
from viewfuse.pipeline import Pipeline, stage
from viewfuse.preprocess.joint import leading_directions
from viewfuse.teaching.answers import as_name, one_spelling
from viewfuse.teaching.regrouping import NO_SOURCE, EditedHierarchy, fit_regrouping, relinked

NEW_CLUSTER = 0.25  # tuned: its share of familiar samples, against the most familiar cluster's

Names = Sequence[str | None]


class Edited(NamedTuple):
    model: Model
    leaves: Array  # for each old leaf, its new number


def with_tree(model: Model) -> Model:
    """A model that was saved without a hierarchy gets one with a leaf for each cluster."""
    if model.hierarchy is not None:
        return model
    k = model.n_clusters
    centres = np.asarray(model.pipeline.step_for("labels").centres, np.float32)
    tree = Hierarchy(centres, np.arange(k, dtype=np.int32), np.zeros(k, int), np.ones(k, int), k)
    return replace(
        model, hierarchy=stage(tree, ["embedding", "labels"], "leaves", "leaf_distances")
    )


def cluster_number(model: Model, cluster: Any) -> int:
    """An integer is a cluster's number, and text is its name."""
    names = model.shown_names.tolist()
    if isinstance(cluster, Integral) and 0 <= int(cluster) < len(names):
        return int(cluster)
    if isinstance(cluster, str) and as_name(cluster) in names:
        return int(names.index(as_name(cluster)))
    raise InputError(
        f"There is no cluster {cluster!r}. Give a number from 0 to {len(names) - 1}, or one of the "
        f"names {quoted(names)}."
    )


def renamed(model: Model, new_names: Mapping[Any, Any]) -> Edited:
    """Clusters with one name merge. The others keep their order."""
    changes: dict[int, str | None] = {}
    for cluster, entry in new_names.items():
        number = cluster_number(model, cluster)
        name = None if entry is None or entry != entry else as_name(entry) or None
        if changes.setdefault(number, name) != name:
            raise InputError(
                f"Cluster {number} has two names, {changes[number]!r} and {name!r}. Keep one."
            )
    kept = [name for number, name in enumerate(model.names) if number not in changes]
    spelt = one_spelling([name for name in [*kept, *changes.values()] if name])
    names = [spelt.get(changes.get(number, name) or "") for number, name in enumerate(model.names)]

    firsts = [number if name is None else names.index(name) for number, name in enumerate(names)]
    survivors, numbers = np.unique(firsts, return_inverse=True)
    edit = Edit("renamed", len(names), len(survivors))
    if len(survivors) == len(names):
        named = replace(model, given_names=tuple(names)).recording(edit)
        return Edited(named, np.arange(len(model.tree.sizes), dtype=np.int32))
    tree, leaves = relinked(EditedHierarchy.of(model.tree), numbers[model.tree.clusters])
    return Edited(_regrouped(model, tree, [names[first] for first in survivors], edit), leaves)


def at_level(model: Model, k: int) -> Edited:
    """A cluster keeps its name, and its parts take it with a number. A union has none."""
    old, new = model.tree.clusters, model.tree.cut(k)
    parents = [set(old[new == cluster].tolist()) for cluster in range(k)]
    names = [model.names[min(own)] if len(own) == 1 else None for own in parents]
    tree = replace(EditedHierarchy.of(model.tree), clusters=new)
    edited = _regrouped(model, tree, _told_apart(names), Edit("cut", model.n_clusters, k))
    return Edited(edited, np.arange(len(new), dtype=np.int32))


def split(model: Model, cluster: int, n_parts: int, scores: Array, points: Array) -> Model:
    """Cluster the members anew, by their joint `scores`. `points` are in the tree's space.

    The largest part keeps the cluster's number, and the others come last. The new tree is searched
    after the earlier edits are applied, so no other border moves.
    """
    parts, graph = _parts(scores, n_parts)
    branch = fit_hierarchy(points, graph, parts, group_means(points, parts, n_parts), n_parts)
    k = model.n_clusters
    numbers = np.append(cluster, np.arange(k, k + n_parts - 1))
    tree = _grafted(model.tree, cluster, branch, numbers)
    name = model.names[cluster]
    if model.regrouping is not None:
        earlier = Pipeline([*model.encoder, *filter(None, [model.classifier, model.hierarchy])])
        model = replace(model, encoder=earlier, classifier=model.regrouping)
    names = _told_apart([*model.names, *[name] * (n_parts - 1)])
    return _regrouped(model, tree, names, Edit("split", k, len(names)))


def numbered_like(model: Model, earlier: Model, labels: Array, before: Assignment) -> Edited:
    """`labels` are the model's, and `before` is what the earlier one says of the same samples."""
    is_placed = (labels != UNASSIGNED) & (before.labels != UNASSIGNED)
    if not is_placed.any():
        raise InputError(
            "The earlier model places none of these samples, so no cluster can be matched. Prepare "
            "them as its own were, or set its rescale='always'."
        )
    counts = np.zeros((model.n_clusters, earlier.n_clusters))
    np.add.at(counts, (labels[is_placed], before.labels[is_placed]), 1)
    # Two clusters match only if they share half of one of them.
    sizes = np.bincount(labels[labels != UNASSIGNED], minlength=model.n_clusters)
    counts *= 2 * counts >= np.minimum(sizes[:, None], counts.sum(axis=0))
    if before.novel is not None:
        # Drift makes every cluster somewhat novel, so a new one must stand out from the least so.
        usual = np.bincount(labels[is_placed], ~before.novel[is_placed], len(sizes)) / sizes.clip(1)
        counts[usual < NEW_CLUSTER * usual.max()] = 0
    own, theirs = linear_sum_assignment(counts, maximize=True)
    numbers = np.full(model.n_clusters, UNASSIGNED)
    numbers[own] = np.where(counts[own, theirs] > 0, theirs, UNASSIGNED)
    is_new = numbers == UNASSIGNED
    numbers[is_new] = earlier.n_clusters + np.arange(is_new.sum())

    k = int(numbers.max()) + 1
    names = [*earlier.names, *[None] * k][:k]
    for number, name in zip(numbers, model.names, strict=True):
        names[number] = names[number] or (None if name in earlier.names else name)
    tree, leaves = _with_empty_clusters(EditedHierarchy.of(model.tree), numbers)
    return Edited(_regrouped(model, tree, names, Edit("numbered", model.n_clusters, k)), leaves)


def _regrouped(model: Model, tree: EditedHierarchy, names: Names, edit: Edit) -> Model:
    assert model.hierarchy is not None
    regrouping = fit_regrouping(tree, model.classifier.step.centres)  # type: ignore[attr-defined]
    outputs = model.written(*DECISIONS)
    return replace(
        model,
        hierarchy=model.hierarchy._replace(step=tree),
        regrouping=stage(regrouping, ["leaves", *outputs[1:]], *outputs),
        given_names=tuple(names),
    ).recording(edit)


def _told_apart(names: Names) -> list[str | None]:
    """Clusters that share the name "T" become "T.1", "T.2" and so on."""
    counts, taken = Counter(names), set(names)
    told = []
    for name in names:
        if name is not None and counts[name] > 1:
            candidates = (f"{name}.{number}" for number in range(1, 2 * len(names) + 1))
            name = next(each for each in candidates if each not in taken)
            taken.add(name)
        told.append(name)
    return told


def _parts(scores: Array, n_parts: int) -> tuple[Array, Any]:
    """The most valid of three clusterings, largest part first, and the kNN graph."""
    points = leading_directions(scores, 4 * n_parts)
    count = int(np.clip(len(points) // n_parts, 3, MAX_NEIGHBOURS))
    graph = adaptive_graph(*neighbours(points, count + 1))
    rng = np.random.default_rng(0)
    candidates = [
        kmeans(points, n_parts, rng),
        spectral_cut(graph, n_parts, points, rng),
        next(agglomerate(graph, [n_parts])),
    ]
    ridge = LeaveOneOutRidge(scores)
    best = max(candidates, key=lambda labels: validity(graph, ridge, labels))
    by_size = np.argsort(-np.bincount(best, minlength=n_parts), kind="stable")
    return np.argsort(by_size).astype(np.int32)[best], graph


def _grafted(tree: Hierarchy, cluster: int, branch: Hierarchy, numbers: Array) -> EditedHierarchy:
    """With the branch in place of the cluster's leaves. `numbers` are those of its parts."""
    n, k, n_parts = len(tree.sizes), tree.clusters.max() + 1, len(numbers)
    replaced = np.flatnonzero(tree.clusters == cluster)
    # The branch's root takes the old one's place, and its parts split off right after the clusters.
    turns = np.linspace(k, n, len(branch.sizes))
    turns[0], turns[1:n_parts] = replaced[0], k - 0.5
    old_parents = np.where(tree.splits_from == replaced[0], n, tree.splits_from)
    joined = EditedHierarchy(
        centres=np.vstack([tree.centres, branch.centres]),
        clusters=np.append(tree.clusters, numbers[branch.clusters]).astype(np.int32),
        splits_from=np.concatenate(
            [old_parents, old_parents[replaced[:1]], n + branch.splits_from[1:]]
        ),
        sizes=np.append(tree.sizes, branch.sizes),
        n_supported=tree.n_supported,
        sources=np.append(tree.clusters, np.full(len(branch.sizes), cluster)).astype(np.int32),
    )
    order = np.argsort(np.append(np.arange(n), turns), kind="stable")
    return joined.reordered(order[~np.isin(order, replaced)])


def _with_empty_clusters(tree: EditedHierarchy, numbers: Array) -> tuple[EditedHierarchy, Array]:
    """Renumbered, with a leaf for each number that is not in use. Also each old leaf's number."""
    n, k = len(tree.sizes), len(numbers)
    vacant = np.setdiff1d(np.arange(numbers.max()), numbers)
    padding = (0, len(vacant))
    padded = replace(
        tree,
        centres=np.pad(tree.centres, [padding, (0, 0)]),
        clusters=np.append(numbers[tree.clusters], vacant).astype(np.int32),
        splits_from=np.pad(tree.splits_from, padding),
        sizes=np.pad(tree.sizes, padding),
        sources=np.pad(tree.sources, padding, constant_values=NO_SOURCE),
    )
    order = np.concatenate([np.arange(k), n + np.arange(len(vacant)), np.arange(k, n)])
    return padded.reordered(order), np.argsort(order)[:n].astype(np.int32)
