"""Saved models give the outputs that were recorded, whatever has changed in the code since."""

import json

import numpy as np
import pytest

from tests.persistence.cases_2 import CASES, KINDS, N_FITTED, N_STRANGERS, RELEASE, K, true_groups
from tests.persistence.recorded import saved_again, scale_every_constant

pytestmark = pytest.mark.filterwarnings("ignore::viewfuse.errors.NewCohortWarning")

# Matching a new batch or scale is a fit of its own, which the file does not fix.
MATCHED = {"viewfuse-batches": ["new-batch"], "viewfuse-rescaled": ["whole", "one-view"]}
METHODS = {"viewfuse", "mvdale-nmf", "lre-lamvsc", "mvcge", "snf", "coreg-spectral", "multi-nmf"}
OPS = {
    *("mask_placeholders/1", "as_floats/1", "mask_codes/1", "normalise_totals/1", "log1p/1"),
    *("log1p_columns/1", "sqrt/1", "centre_rows/1", "scale_columns/1", "normalise_rows/1"),
    *("normalise_blocks/1", "soft_normalise_rows/1", "linear/1", "depth_adjusted_linear/1"),
    *("select_columns/1", "concatenate/1", "impute_by_regression/1", "correct_batches/1"),
    *("random_walk/1", "smooth/1", "weighted_mean/1", "robust_latent/1", "mean_graph/1"),
    *("kernel_reconstruction/1", "disagreement/1", "hierarchy/1", "knn_mean/1", "knn_vote/1"),
    "novelty/1",
}


def manifest_of(case):
    with np.load(RELEASE.folder / f"{case}.npz") as archive:
        return json.loads(archive["manifest"].tobytes())


def test_the_files_hold_every_method_step_and_kind_of_the_release():
    manifests = list(map(manifest_of, CASES))
    assert {each["format_version"] for each in manifests} == {2}
    assert {each["provenance"]["method"] for each in manifests} == METHODS
    assert {step["op"] for each in manifests for step in each["steps"]} == OPS
    assert manifest_of("viewfuse-kinds")["provenance"]["view_kinds"] == list(KINDS.values())


def test_the_recorded_outputs_have_novel_samples_and_several_levels():
    novel = RELEASE.arrays("viewfuse-plain/strangers/")["novel"]
    assert novel[:N_STRANGERS].all()
    assert not novel.all()
    assert RELEASE.arrays("viewfuse-auto/whole/")["level_labels"].shape[1] > 1


@pytest.mark.parametrize("case", CASES)
def test_recorded_outputs_come_back_also_after_saving_again(case, tmp_path):
    model = RELEASE.load(case)
    for each in (model, saved_again(model, tmp_path)):
        RELEASE.assert_gives_recorded_outputs(each, case, leave_out=MATCHED.get(case, ()))


@pytest.mark.parametrize(("case", "question"), [(c, q) for c in MATCHED for q in MATCHED[c]])
def test_matching_finds_the_clusters_about_as_well_as_the_release_did(case, question, tmp_path):
    model, views = RELEASE.load(case), RELEASE.asked(case)[question]
    labels = model.predict(views)
    np.testing.assert_array_equal(saved_again(model, tmp_path).predict(views), labels)
    recorded = RELEASE.arrays(f"{case}/{question}/")["labels"]
    unmatched = model.set_params(rescale="never").predict(views)
    # The groups overlap, so another fit may cost 3 of the 60 samples.
    assert n_right(labels, recorded) >= n_right(recorded, recorded) - 3
    assert n_right(labels, recorded) > n_right(unmatched, recorded)


def n_right(labels, recorded):
    """Each cluster stands for the true group that most of its recorded samples are in."""
    truth = true_groups(np.random.default_rng(0))[N_FITTED:]
    groups = np.array([np.bincount(truth[recorded == cluster]).argmax() for cluster in range(K)])
    return np.count_nonzero(groups[labels] == truth)


def test_an_old_model_labels_even_far_off_samples_and_gives_no_novelty_score():
    case = "viewfuse-plain"
    assigned = RELEASE.load(case).assign(RELEASE.asked(case)["strangers"])
    assert assigned.labels.min() >= 0
    assert assigned.novelty is None


@pytest.mark.parametrize("factor", [3, 1 / 3])
def test_no_constant_of_any_module_changes_what_the_steps_say(factor, monkeypatch):
    """Matching a new batch or scale is a fit of its own, which today's constants may shape."""
    models = {case: RELEASE.load(case) for case in CASES if case != "viewfuse-rescaled"}
    assert scale_every_constant(factor, monkeypatch)
    for case, model in models.items():
        model.set_params(rescale="never")
        RELEASE.assert_assigns_as_recorded(model, case, leave_out=["new-batch"])
