"""questions.csv: the samples whose names would teach most, with an empty column for the answers."""

import numpy as np
import pandas as pd

from viewfuse._runtime.types import Array
from viewfuse.data import Views
from viewfuse.explanation.descriptions import describe_samples
from viewfuse.io.annotations import sample_names
from viewfuse.methods.base import MultiViewClustering
from viewfuse.report.findings import Findings, with_names

# These keep the sheet short.
FIRST_PER_CLUSTER = 3
MAX_FIRST = 60  # unless there are more clusters
MIN_LATER = 10


def question_rows(model: MultiViewClustering, views: Views) -> Array:
    """In order of cluster."""
    k = model.n_clusters_
    count = max(k, MIN_LATER if model.answered_.any() else min(FIRST_PER_CLUSTER * k, MAX_FIRST))
    rows = model.ask(views, count)
    return rows[np.argsort(model.labels_[rows], kind="stable")]


def question_sheet(findings: Findings, rows: Array) -> pd.DataFrame:
    model, views = findings.model, findings.views
    clusters = model.labels_[rows]
    summaries = {profile.cluster: profile.summary for profile in findings.profiles}
    columns = {
        "id": sample_names(views)[rows],
        "cluster": clusters,
        "profile": np.array([summaries.get(cluster, "") for cluster in clusters], object),
        "description": np.array(describe_samples(views, rows), object),
        "answer": "",
    }
    return with_names(pd.DataFrame(columns), model)
