from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from viewfuse import InputError
from viewfuse.metrics import score


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=2, max_size=40))
def test_all_six_measures_match_their_definitions(pairs):
    truth, labels = np.array(pairs).T
    (_, false_pairs), (missed_pairs, true_pairs) = reference.pair_confusion_matrix(truth, labels)
    any_pairs = 2 * true_pairs + false_pairs + missed_pairs
    assert score(truth, labels) == pytest.approx(
        {
            "accuracy": max((np.take(p, labels) == truth).mean() for p in permutations(range(4))),
            "nmi": reference.normalized_mutual_info_score(truth, labels),
            "ari": reference.adjusted_rand_score(truth, labels),
            "rand": reference.rand_score(truth, labels),
            "purity": sum(np.bincount(truth[labels == c]).max() for c in set(labels)) / len(truth),
            "f_score": 2 * true_pairs / any_pairs if any_pairs else 1,
        },
        abs=1e-9,
    )


def test_unknown_truth_is_left_out():
    assert score(["a", None, "b", np.nan], np.array([0, 0, 1, 0]))["accuracy"] == 1
    assert score([1.0, np.nan, 2.0], [0, 0, 1])["accuracy"] == 1
    words = ["a", "b", "unknown", " Unassigned", "NA", "[Not Available]", ""]
    for truth in words, np.array(words):
        assert score(truth, [0, 1, 0, 0, 1, 1, 0])["accuracy"] == 1
    assert score(["a", "none", "other", "unknown primary"], [0, 0, 0, 0])["accuracy"] == 0.25


@pytest.mark.parametrize(
    ("truth", "labels", "message"),
    [
        ([1, 2], [1], "one of each"),
        ([None, None], [0, 1], "nothing to score"),
        (range(6000), range(6000), "not IDs"),
    ],
)
def test_unusable_truth_is_refused(truth, labels, message):
    with pytest.raises(InputError, match=message):
        score(truth, labels)
