import inspect
import json
import subprocess
import sys
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.io
from numpy.testing import assert_array_equal
from scipy import sparse

import viewfuse as vf
from viewfuse.cli.options import Reading

CLUSTER = "cluster rna.csv protein.csv -o out"


def summary(folder="out"):
    return json.loads(Path(folder, "summary.json").read_text())


def labels(folder="out"):
    return pd.read_csv(Path(folder, "labels.csv"), index_col="sample")["cluster"]


def test_the_demo_shows_the_gain_and_replaces_only_itself(run):
    assert "together" in run("demo", draw=True).stdout
    together, *alone = (row["accuracy"] for row in summary("viewfuse-demo")["comparison"])
    assert together == summary("viewfuse-demo")["scores"]["accuracy"] > max(alone) + 0.05
    assert "Side by side" in Path("viewfuse-demo/report.html").read_text("utf-8")
    run("demo")
    run(CLUSTER)
    assert "exists already" in run("demo -o out", code=1).stderr


def test_cluster_gives_what_python_gives(run):
    result = run(f"{CLUSTER} --truth truth.csv --covariates truth.csv --stability --seed 4")
    model = vf.ViewFuse(random_state=4).fit(vf.read_views("rna.csv", "protein.csv"))
    assert_array_equal(labels(), model.labels_)
    assert summary()["seed"] == 4
    assert summary()["covariates"][0]["strength"] > 0.9
    assert min(row["stability"] for row in summary()["clusters"]) > 0.9
    assert result.stdout.startswith("3 clusters in 90 samples")
    assert f"accuracy {summary()['scores']['accuracy']:.3f}" in result.stdout
    assert "80 in rna and protein\n  10 in rna" in result.stderr
    assert len(result.stderr.splitlines()) < 15


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--k-range 4 5", {"k_range": [4, 5], "n_clusters": "auto"}),
        ("-k 2 --weight rna=3", {"n_clusters": 2, "view_weights": {"rna": 3}}),
        (
            "--preparation rna=reduced,continuous",
            {"preparation": {"rna": "reduced", "protein": "continuous"}},
        ),
        (
            "--method mvdale-nmf -p layers=6 -p repulsion=false -p graph_weight=0.5",
            {"layers": [6], "repulsion": False, "graph_weight": 0.5},
        ),
        ("--method lre-lamvsc -p temperature=inf", {"temperature": "inf"}),
        ("-p k_range=2,9", {"k_range": [2, 9]}),
    ],
)
def test_options_reach_the_estimator(run, options, expected):
    assert run(f"{CLUSTER} -q {options}").stderr == ""
    assert {name: summary()["parameters"][name] for name in expected} == expected


def test_a_search_on_labels_is_marked(run):
    result = run(f"{CLUSTER} -k 3 --method mvcge -p alpha=2 --search truth --truth truth.csv")
    assert "tuned on the known labels" in result.stdout
    assert summary()["search"]["used_labels"]
    assert summary()["parameters"]["alpha"] == 2


def test_every_reading_option_is_a_flag(run):
    options = set(inspect.signature(vf.read_views).parameters) - {"paths", "like"}
    assert set(Reading().keywords()) == options
    assert Reading().keywords()["transpose"] is Reading().keywords()["header"] is None
    pd.read_csv("rna.csv", index_col=0).T.to_csv("turned.csv")
    for flags in "--transpose", "--transpose-only turned.csv":
        run(f"cluster turned.csv {flags} --exclude rna_0,rna_1 -k 3 -o out --overwrite")
        assert (len(labels()), summary()["input"]["views"][0]["n_features"]) == (90, 10)


def test_predict_takes_one_sample_with_one_view(run):
    run(CLUSTER)
    pd.read_csv("rna.csv")[20:21].to_csv("new.csv", index=False)
    assert "Assigned 1 sample" in run("predict out/model.npz new.csv -o later").stdout
    assert labels("later").to_dict() == {"P20": labels()["P20"]}


def test_compare_prints_and_writes_its_table(run):
    printed = run("compare rna.csv protein.csv -k 3 --truth truth.csv -o out").stdout
    table = pd.read_csv("out/comparison.csv", index_col="method")
    assert len(table) == 7
    assert all(method in printed for method in table.index)
    assert "F-score" in printed
    assert pd.read_csv("out/comparison_labels.csv")["sample"][89] == "P89"


def test_an_annotated_copy_is_matched_on_id(run):
    rna = pd.read_csv("rna.csv", index_col=0)[::-1]
    anndata.AnnData(rna).write("cells.h5ad")
    run("cluster protein.csv cells.h5ad --annotate -o out")
    copied = anndata.read_h5ad("out/annotated.h5ad").obs["viewfuse"].astype(int)
    assert_array_equal(copied, labels()[rna.index])


def test_10x_input_is_annotated_as_h5ad(run):
    counts = np.random.default_rng(0).poisson(np.repeat(1 + 20 * np.eye(3, 8), 20, axis=0))
    Path("run").mkdir()
    scipy.io.mmwrite("run/matrix.mtx", sparse.coo_array(np.vstack([counts, np.zeros((200, 8))]).T))
    Path("run/barcodes.tsv").write_text("\n".join(f"c{row}" for row in range(260)))
    Path("run/genes.tsv").write_text("\n".join(f"E{gene}\tg{gene}" for gene in range(8)))
    run("cluster run -k 3 --min-counts 1 --annotate -o out")
    run("predict out run --min-counts 1 --annotate -o later")
    for folder in ("out", "later"):
        copy = anndata.read_h5ad(f"{folder}/annotated.h5ad")
        assert_array_equal(copy.X.toarray(), counts)
        assert_array_equal(copy.obs["viewfuse"].astype(int), labels(folder)[copy.obs_names])
        assert copy.var["gene_ids"]["g2"] == "E2"


@pytest.mark.parametrize(
    "arguments",
    [
        "xena/mrna.tsv xena/mirna.tsv",
        "cbioportal/mrna.txt cbioportal/cna.txt --covariates cbioportal/clinical.txt",
        "featurecounts.txt",
        "otu_table.tsv",
        "GSE0_series_matrix.txt",
        "geo_10x/GSM1_a_matrix.mtx.gz",
        "atac",
        "sorted/a.parquet sorted/b.parquet",
        "barcodes/rna.tsv barcodes/meth.tsv --id-part 15",
    ],
)
def test_the_portals_files_give_their_three_groups(run, shared, tmp_path, monkeypatch, arguments):
    monkeypatch.chdir(shared / "cases/files")
    run(f"cluster {arguments} -o '{tmp_path}/out'")
    found = labels(tmp_path / "out").sort_index()
    assert vf.metrics.score(np.arange(30) % 3, found.to_numpy())["ari"] == 1


def test_names_stay_text_in_the_terminal(run):
    frame = pd.read_csv("rna.csv", index_col=0).add_prefix("\x1b[2J[b]")
    frame.to_csv("[red]:smile:.csv")
    result = run("cluster [red]:smile:.csv -o out")
    assert all("[red]:smile:" in stream for stream in (result.stdout, result.stderr))
    assert r"\x1b[2J[b]rna_" in result.stdout
    assert "\x1b" not in result.output


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("cluster absent.csv -o out", "absent.csv"),
        (f"{CLUSTER} -k 91", "too few for 91"),
        (f"{CLUSTER} -k three", "'three'"),
        (f"{CLUSTER} --k-range 5 2", "k_range"),
        (f"{CLUSTER} --method pca", "'mvcge'"),
        (f"{CLUSTER} -p depth=3", "'depth'"),
        (f"{CLUSTER} -p depth", "NAME=VALUE"),
        (f"{CLUSTER} --weight dna=2", "'dna'"),
        (f"{CLUSTER} --weight rna=2 --method mvcge", "--weight"),
        (f"{CLUSTER} --preparation rna=raw", "'raw'"),
        (f"{CLUSTER} --search truth --method mvcge", "--truth"),
        (f"{CLUSTER} --annotate", "h5ad"),
        (f"{CLUSTER} --device tpu", "'cuda'"),
        (f"{CLUSTER} --covariates absent.csv", "absent.csv"),
        ("cluster rna.csv -o truth.csv", "could not be written"),
        ("predict rna.csv rna.csv -o out", "not a viewfuse model"),
        ("compare rna.csv --methods pca", "'k-means'"),
    ],
)
def test_bad_input_gets_one_message(run, line, message):
    result = run(f"{line} --quiet", code=1)
    assert result.stdout == ""
    assert result.stderr.startswith("Error: ")
    assert result.stderr.count("\n") == 1
    assert message in result.stderr
    assert not Path("out").exists()


def test_the_output_is_checked_before_reading(run):
    run(CLUSTER)
    assert "exists already" in run("cluster absent.csv -o out", code=1).stderr
    assert "is an input" in run(f"{CLUSTER} --truth out/labels.csv --overwrite", code=1).stderr


@pytest.mark.parametrize(
    ("files", "n_samples"),
    [
        ("brca/mrna.csv brca/mirna.csv brca/protein.csv", 220),
        ("mat/3sources_incomplete.mat", 416),
        ("singlecell/pbmc_10x.h5", 892),
    ],
)
def test_published_files_get_a_label_for_every_sample(run, shared, files, n_samples):
    run(" ".join(["cluster -o out", *(f"'{shared}/inputs/{f}'" for f in files.split())]), draw=True)
    assert_array_equal(np.unique(labels()), range(summary()["n_clusters"]))
    assert len(labels()) == n_samples


def test_each_guess_about_the_data_is_told_and_can_be_overridden(run):
    rna, protein = (pd.read_csv(f"{name}.csv", index_col=0) for name in ("rna", "protein"))
    rna.iloc[20:80:6, 0] = -999
    protein.iloc[:12] = 0
    for name, table in (("rna", rna), ("protein", protein)):
        table.loc["twin"] = table.iloc[-1]
        table.to_csv(f"{name}.csv")

    told = " ".join(run(f"{CLUSTER} -k 3").stdout.split())
    for flag in ("--missing-values none", "--placeholders keep", "--keep-duplicates"):
        assert flag in told
    assert len(summary()["notes"]) == 3

    overrides = "--missing-values none --placeholders protein=keep --keep-duplicates"
    run(f"{CLUSTER} -k 3 --overwrite {overrides}")
    (note,) = summary()["notes"]
    assert "were kept as data: as asked" in note


def test_batches_coordinates_and_graphs_reach_the_fit_and_the_prediction(run):
    # Among 50 features these layers are too faint to decide for a correction: a documented limit.
    tissue = vf.datasets.make_tissue(600, 3, n_features=15)
    section = np.arange(600) % 2
    ids = pd.Index([f"c{row}" for row in range(600)], name="cell")
    cells = pd.DataFrame(tissue.tables[0] + 2 * section[:, None], ids).add_prefix("gene")
    cells[["x", "y"]] = tissue.coordinates
    cells.assign(section=np.array(["left", "right"])[section]).to_csv("cells.csv")
    pd.DataFrame({"from": ids, "to": np.roll(ids, 1)}).to_csv("links.csv", index=False)
    context = "cells.csv --batch section --coordinates x,y --graph links.csv"
    shown = run(f"cluster {context} -k 3 -o out").stdout
    assert "2 batches" in shown
    assert "coordinates (1.00) and graph 0 (0.00)" in shown
    run(f"predict out {context} --rescale never -o new")
    fitted, new = (pd.read_csv(f"{name}/labels.csv")["cluster"] for name in ("out", "new"))
    assert vf.metrics.score(tissue.truth, fitted)["accuracy"] > 0.85
    assert fitted.equals(new)
    assert (
        "fitted with coordinates"
        in run("predict out cells.csv --batch section --exclude x,y -o bad", 1).output
    )


def write_clinic(data):
    rng = np.random.default_rng(0)
    columns = {
        "OS_MONTHS": rng.exponential(10.0**data.truth),
        "OS_STATUS": np.where(rng.random(90) < 0.8, "1:DECEASED", "0:LIVING"),
        "stage": np.array(["I", "II", "III"])[data.truth],
        "plate": data.truth,
    }
    pd.DataFrame(columns, [f"P{row}" for row in range(90)]).rename_axis("id")[::-1].to_csv(
        "clinic.csv"
    )


@pytest.mark.parametrize(
    "options",
    [
        "clinic.csv --survival clinic.csv",
        "--survival clinic.csv:OS_MONTHS,OS_STATUS",
        "--covariates clinic.csv --survival OS_MONTHS,OS_STATUS",
        "--covariates clinic.csv",
    ],
)
def test_survival_is_compared_and_is_never_a_view(run, data, options):
    write_clinic(data)
    assert "Survival differs" in run(f"{CLUSTER} {options}").stdout
    assert list(summary()["view_weights"]) == ["rna", "protein"]
    assert summary()["survival"]["p_value"] < 1e-4  # the least that permutations can show
    assert "log-rank" in summary()["methods"]


def test_a_strong_link_is_a_caution_whatever_its_name(run, data):
    write_clinic(data)
    pd.read_csv("clinic.csv").eval("sex = plate == 0").to_csv("clinic.csv", index=False)
    shown = run(f"{CLUSTER} --covariates clinic.csv").stdout
    (caution,) = (line for line in shown.splitlines() if "strongly follow" in line)
    assert all(f"{name} (strength" in caution for name in ("stage", "plate", "sex"))
    assert shown.count("sex (strength") == 1
    assert "'stage' is 'I" in run(f"{CLUSTER}2 --survival clinic.csv:OS_MONTHS,stage", 1).output


def test_survival_says_what_it_read_and_takes_a_cox_model(run, data):
    write_clinic(data)
    clinic = pd.read_csv("clinic.csv")[4:].assign(age=np.arange(86) % 40 + 30)
    clinic.assign(PFS_MONTHS=clinic.age, PFS_STATUS=clinic.age % 2).to_csv(
        "clinic.csv", index=False
    )
    refusal = run(f"{CLUSTER} --survival clinic.csv", 1).stderr
    assert "'OS_MONTHS,OS_STATUS', 'PFS_MONTHS,PFS_STATUS'" in refusal
    options = "--survival clinic.csv:OS --survival-covariates age --survival-reference 2"
    assert "'weight'" in run(f"{CLUSTER} {options} --survival-covariates weight", 1).stderr
    shown = run(f"{CLUSTER} {options}", draw=True).stdout
    for text in shown, Path("out/report.html").read_text("utf-8"):
        assert "Time: OS_MONTHS. Event: OS_STATUS = 1:DECEASED. 86 samples" in text
        assert "4 left out" in text
        assert "age, per unit" in text
    assert summary()["survival"]["adjusted"]["clusters"][2]["hazard_ratio"] == 1


def test_unknown_truth_is_no_class(run):
    truth = pd.read_csv("truth.csv", index_col=0).subtype.map("type {}".format)
    truth.mask(np.arange(90) < 30, "Unknown").to_csv("truth.csv")
    result = run(f"{CLUSTER} --truth truth.csv")
    assert "covers 60 of 90" in result.stderr
    assert "Against 60 known labels:\naccuracy 1.000" in result.stdout


@pytest.mark.filterwarnings("always:.*could not run")
def test_a_command_whose_every_run_fails_fails(run):
    benchmark = "benchmark rna.csv --truth truth.csv --seeds 1 --methods mvcge:alpha=-1"
    assert "Every run failed" in run(f"{benchmark} -o out", 1).stderr
    assert "No method" in run("compare rna.csv -k 3 --methods mvcge:alpha=-1 -o out", 1).stderr
    assert not Path("out").exists()
    assert "could not run" in run(f"{benchmark},viewfuse").stderr


def test_figures_are_files_that_belong_to_their_run(run, data):
    write_clinic(data)
    run(f"{CLUSTER} --survival clinic.csv --figures pdf,svg", draw=True)
    assert Path("out/figure-survival.pdf").read_bytes().startswith(b"%PDF")
    assert "number at risk" in Path("out/figure-survival.svg").read_text()
    Path("out/figure-map.svg").write_text("edited")
    run(f"{CLUSTER} --overwrite")
    assert [path.name for path in Path("out").glob("figure*")] == ["figure-map.svg"]


def test_benchmark_writes_its_tables(run):
    methods = "snf,mvdale-nmf:layers=8,4:pretrain_iter=5"
    shown = run(
        f"benchmark rna.csv,protein.csv --truth truth.csv --methods {methods} --seeds 2 -o out"
    )
    assert "100.0 ± 0.0" in shown.stdout
    assert pd.read_csv("out/runs.csv").method.tolist() == ["snf"] * 2 + [methods[4:]] * 2
    assert len(pd.read_csv("out/benchmark.csv")) == 14
    assert Path("out/benchmark.tex").read_text().startswith(r"\begin{tabular}")
    assert "no labels" in run("benchmark rna.csv", 1).output


def test_a_run_without_a_report_removes_the_earlier_one_and_loads_no_plotting(run):
    run(CLUSTER)
    script = (
        "import atexit, sys; from viewfuse.cli import main;"
        "atexit.register(lambda: print('matplotlib' in sys.modules)); main()"
    )
    command = [sys.executable, "-c", script, *CLUSTER.split(), "--no-report", "--overwrite"]
    assert subprocess.check_output(command, text=True).split()[-1] == "False"
    assert not Path("out/report.html").exists()


def test_the_dot_plot_has_the_chosen_features_and_a_wrong_one_stops_the_run(run):
    assert "Did you mean 'rna_1'" in run(f"{CLUSTER} --dot-plot RNA_1", 1).output
    run(f"{CLUSTER} --dot-plot rna_1,protein_2 --no-report --figures svg")
    assert ">protein_2<" in Path("out/figure-dots.svg").read_text("utf-8")
