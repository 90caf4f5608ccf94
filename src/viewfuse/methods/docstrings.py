"""The parameters and attributes that all estimators share, written once for all docstrings."""

import inspect
from typing import TypeVar

Documented = TypeVar("Documented")

FRAGMENTS = {
    "{n_clusters}": """\
n_clusters : int or "auto", default "auto"
    The number of clusters, up to 1,000. With "auto" it is chosen from the data, and
    `k_choice_` holds the evidence.""",
    "{common parameters}": """\
k_range : (int, int), default (2, 120)
    The fewest and the most clusters that "auto" considers.
view_weights : list or dict, optional
    Relative weights, in place of learned ones. Views that a dict leaves out get 1. The published
    methods start from them.
preparation : str, or a list or dict with one for each view, default "auto"
    The kind of a view, which decides how it is scaled. "counts" lose their totals, "continuous"
    values keep them, and "reduced" components are left as they are. "auto" tells the first two
    apart by the values.
missing_values : "auto", None, a number or list of them, or a dict by view, default "auto"
    Numbers that stand for a missing value. "auto" finds codes such as -999, and counts
    values as low where they are missing below a detection limit. None guesses nothing.
placeholders : {"auto", "absent", "keep"}, or a list or dict for the views, default "auto"
    What to make of a row that many samples share in one view, such as all zeros. "auto"
    keeps it if those samples stand out in another view, and else counts the view as absent.
duplicates : {"auto", "keep"}, default "auto"
    "auto" learns once from a row that repeats in every view, if it holds values that no other
    row has.
rescale : {"auto", "always", "never"}, default "auto"
    Which new samples are matched to the fitted ones: with "auto" those of a named batch that the
    model has not seen, with "always" all of them, and with "never" none.
max_samples : int
    Larger data is learned from this many random rows, then labelled block by block.
device : {"cpu", "cuda"}, default "cpu"
    Where large products and neighbour searches run.
random_state : int, RandomState or None, default 0
    With the same seed, the order of the rows changes nothing.""",
    "{common attributes}": """\
labels_ : (n_samples,) array of int
    Each sample's cluster, or -1 if it has no values.
    A fit numbers them from 0, largest first. It is read-only.
names_ : (n_clusters,) array of str
    Each cluster's name, or its number if it has none.
probabilities_ : (n_samples, n_clusters) array, or None
    Calibrated probabilities, once the model is taught.
answered_ : (n_samples,) array of bool
    The samples whose names the model was taught.
suspects_ : dict
    After `teach`, the answers that look wrong, worst first: from a sample's position to the name
    that the other answers suggest.
second_labels_ : (n_samples,) array of int
    Each sample's second-best cluster.
confidence_ : (n_samples,) array
    From 0 to 1, higher is surer. It ranks samples, and is a probability only after `teach`.
disagreement_ : (n_samples, n_views) array
    From 0 to 2: how far each view of a sample is from its other views. NaN where absent.
embedding_ : (n_samples, n_dimensions) array of float32
    The samples in the space in which they were clustered. Past `max_samples` rows of Dask
    arrays it is a Dask array too, computed when it is used.
novelty_ : (n_samples,) array
    How unlike the other samples each one is. Higher is stranger.
has_structure_ : bool
    If false, the data is no more clustered than one skewed group or a gradient would be.
hierarchy_ : Hierarchy
    The tree that `labels_at` cuts.
n_clusters_ : int
    The number of clusters, given or chosen.
k_choice_ : KChoice or None
    The evidence for each number of clusters, if the number was chosen.
levels_ : tuple of int
    `k_choice_.levels`, or the number that was given. `n_clusters_` is always one of them.
level_labels_ : (n_samples, n_levels) array of int
    Each sample's cluster at each of those levels.
view_names_ : tuple of str
view_weights_ : (n_views,) array
    Each view's share in the fit. They sum to 1.
view_kinds_ : tuple of str
    Each view's kind, given or judged.
preparation_ : dict
    For each view, its kind and how it was scaled, in words.
batches_ : tuple of str
    The batches whose effects were removed.
correction_ : Correction or None
    With batches: the correction's `name`, the `merits` of all, and what each batch `retained`.
graph_weights_ : (n_graphs,) array
    The trust in the coordinates, if any, and then in each graph. They sum to 1, or are all 0.
smoothing_steps_ : int
    How many steps of a random walk the features were averaged over.
notes_ : tuple of str
    Each guess that changed the data, with the way to override it.
n_features_in_ : int
    The number of features in all views together.
feature_names_in_ : (n_features_in,) array of str
    Their names, view after view. It exists only if every view had names.
sample_indices_ : (n_learned,) array of int
    The rows that the method learned from, and that its own matrices describe.
seed_ : int
    The seed that was used.
model_ : Model
    The fitted parts: encoder, classifier, hierarchy, novelty and names.
pipeline_ : Pipeline
    The fitted steps that `predict` runs and that a model file holds.""",
    "{X}": """\
X : Views, MuData, AnnData, a list or dict of tables, or one table
    A table is an array, a sparse matrix or a DataFrame. Samples are rows.""",
}


def with_fragments(documented: Documented) -> Documented:
    """Replace each line such as {common parameters} in a docstring by its text."""
    if documented.__doc__ is not None:
        lines = inspect.cleandoc(documented.__doc__).splitlines()
        documented.__doc__ = "\n".join(FRAGMENTS.get(line, line) for line in lines)
    return documented
