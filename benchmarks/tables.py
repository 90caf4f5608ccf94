"""Ordinary tables and text: accuracy on public files, and the time from a file to a report."""

import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import viewfuse as vf
from benchmarks.common import SEEDS, parser, print_table, timed

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
FILES = [  # name, truth, k, and whether it has text
    ("penguins", "Species", 3, False),
    ("agnews", "label", 4, True),
    ("clinc20_oos", "label", 21, True),
]
N_TEXTS, N_CLUSTERS, REPEATS = 100_000, 20, 3
SCIKIT_LEARN = f"""
import sys, pandas as pd
from sklearn.cluster import KMeans
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize
weights = TfidfVectorizer(stop_words="english", min_df=2).fit_transform(pd.read_csv(sys.argv[1])["text"])
points = normalize(TruncatedSVD(100, random_state=0).fit_transform(weights))
KMeans({N_CLUSTERS}, random_state=0).fit(points)
"""  # noqa: E501


def mean_scores(views, k):
    """Accuracy and ARI in %, over seeds and orders of the rows."""
    scores = []
    for seed in SEEDS:
        shuffled = views[np.random.default_rng(seed).permutation(len(views))]
        truth, shuffled.truth = shuffled.truth, None
        labels = vf.ViewFuse(k, random_state=seed).fit_predict(shuffled)
        scores.append(vf.metrics.score(truth, labels))
    return [100 * float(np.mean([each[name] for each in scores])) for name in ("accuracy", "ari")]


def files(data):
    for name, truth, k, has_text in FILES:
        for embed in [None, MODEL] if has_text else [None]:
            path = data.parent / "inputs" / "tables" / f"{name}.csv"
            views = vf.read_views(path, truth=truth, embed=embed)
            chosen = vf.ViewFuse().fit(views).n_clusters_
            yield name, ", ".join(views.names), k, *mean_scores(views, k), chosen


def views_alone(data):
    for path in sorted((data / "more" / "text").glob("*.mat")):
        views = vf.read_views(path, variable="X", truth="y")
        k = len(np.unique(views.truth))
        alone = [mean_scores(views.select(name), k)[0] for name in views.names]
        yield path.stem, *alone, mean_scores(views, k)[0]


def write_texts(data, path):
    """Each text is a random half of the words of two news items of one class."""
    news = pd.read_csv(data.parent / "inputs" / "tables" / "agnews.csv")
    classes = [[text.split() for text in own] for _, own in news.groupby("label")["text"]]
    rng = np.random.default_rng(0)

    def text(items):
        words = items[rng.integers(len(items))] + items[rng.integers(len(items))]
        return " ".join(
            w for w, draw in zip(words, rng.random(len(words)), strict=True) if draw < 0.5
        )

    texts = [text(classes[row % len(classes)]) for row in range(N_TEXTS)]
    pd.DataFrame({"text": texts}).to_csv(path, index=False)


def speed(data):
    """Each in a process of its own, imports included, and in turns."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "texts.csv")
        write_texts(data, path)
        ours = f"-m viewfuse cluster {path} -k {N_CLUSTERS} -o {folder}/out --overwrite".split()

        def run(arguments):
            subprocess.run([sys.executable, *arguments], check=True, capture_output=True)

        commands = [["-c", SCIKIT_LEARN, path], ours]
        theirs, own = np.min([[timed(run, c)[1] for c in commands] for _ in range(REPEATS)], axis=0)
    yield f"{N_TEXTS:,}", float(theirs), float(own), f"{own / theirs:.2f}"


TABLES = {
    "files": (files, ["File", "Views", "k", "Accuracy", "ARI", "Chosen k"]),
    "views": (views_alone, ["Set", "Embedding", "TF-IDF", "Metadata", "Together"]),
    "speed": (speed, ["Texts", "scikit-learn (s)", "viewfuse (s)", "Ratio"]),
}


def main():
    arguments = parser(__doc__)
    arguments.add_argument("tables", nargs="*", help=f"of {', '.join(TABLES)}; by default all")
    given = arguments.parse_args()
    warnings.simplefilter("ignore")
    for name in given.tables or TABLES:
        rows, header = TABLES[name]
        print_table(name, header, rows(given.data))


if __name__ == "__main__":
    main()
