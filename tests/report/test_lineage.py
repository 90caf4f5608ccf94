from types import SimpleNamespace

import numpy as np
from matplotlib.figure import Figure

import viewfuse as vf
from viewfuse.report.lineage import first_appearances, lineage


def nested(paths, sizes, k, names):
    labels = np.repeat(paths, sizes, axis=0)
    levels = tuple((labels.max(axis=0) + 1).tolist())
    return SimpleNamespace(
        level_labels_=labels,
        labels_=labels[:, levels.index(k)],
        levels_=levels,
        n_clusters_=k,
        names_=np.array(names, object),
    )


def test_labels_and_colours_pass_from_level_to_level():
    paths = [[0, 0, 1, 0], [0, 0, 2, 2], [0, 0, 2, 4], [0, 2, 3, 3], [1, 1, 0, 1], [-1] * 4]
    found = lineage(nested(paths, [9, 5, 2, 4, 8, 30], 3, ["T", "B", "2"]))
    shown = {
        k: {c: (b.label, b.colour, b.size) for c, b in own.items()} for k, own in found.items()
    }
    b, two = ("B", 1, 8), ("2", 2, 4)
    assert shown == {
        2: {0: ("T + 2", 0, 20), 1: b},
        3: {0: ("T", 0, 16), 1: b, 2: two},
        4: {1: ("T.1", 0, 9), 2: ("T.2", 3, 7), 0: b, 3: two},
        5: {0: ("T.1", 0, 9), 2: ("T.2.1", 3, 5), 4: ("T.2.2", 4, 2), 1: b, 3: two},
    }
    firsts = {branch.label: place for branch, place in first_appearances(found).items()}
    assert len(firsts) == 8
    assert (firsts["B"], firsts["T.1"]) == ((2, 1), (4, 1))


def test_a_number_without_samples_has_no_branch():
    assert list(lineage(nested([[0], [2]], [3, 2], 3, ["0", "1", "2"]))[3]) == [0, 2]


def test_the_tree_shows_names_as_text():
    model = vf.ViewFuse().fit(vf.datasets.make_views(150, 3)).rename({0: r"$\x$"})
    ax = vf.plots.tree(model, ax=Figure().add_subplot())
    ax.figure.draw_without_rendering()
    assert r"$\x$ (50)" in [text.get_text() for text in ax.texts]
