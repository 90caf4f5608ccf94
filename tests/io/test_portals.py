"""Tables with samples in columns, annotations and comments, as portals and tools write them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from viewfuse.errors import InputError
from viewfuse.io.annotations import read_covariates
from viewfuse.io.read import read_views

COUNTS = np.random.default_rng(0).poisson(30, size=(24, 6))
SYMBOLS = [f"{family}{n}" for family in ["ZNF", "SLC", "QZ", "CD", "UBQ", "WW"] for n in range(4)]
WORDS = [f"{a}{b}ine" for a in ["al", "gly", "ser", "val"] for b in "aeiouy"]
BARCODES = [f"TCGA-A{n}-A0B{n}-01" for n in range(6)]
GROUPS = ["wt_1", "wt_2", "wt_3", "drug_1", "drug_2", "drug_3"]
LINES = ["HELA", "MCF7", "A549", "K562", "HCT116", "JURKAT"]
ANNOTATIONS = {
    "Entrez_Gene_Id": np.arange(24) * 7 + 1000,
    "Chr": ["1;1", "X"] * 12,
    "Strand": ["+", "-", "-"] * 8,
    "hg19_start": np.arange(24) * 900,
    "exon size": np.arange(24) + 5000,
    "what it does": [f"binds, then cuts {word}" for word in WORDS],
    "lineage": [f"k__Bacteria; p__{word}; s__" for word in WORDS],
}


def table(heading, rows, columns):
    return pd.DataFrame(COUNTS, pd.Index(rows, name=heading), columns)


def assert_turned(views, samples, counts=COUNTS):
    assert list(views.ids) == samples
    assert_array_equal(views.tables[0], counts.T)


@pytest.mark.parametrize(
    ("heading", "rows", "columns"),
    [
        ("sample", WORDS, BARCODES),
        ("sample", SYMBOLS, [f"MB-{n:04}" for n in range(6)]),
        ("", SYMBOLS, LINES),
        ("", [f"ENSG{n:011}.2" for n in range(24)], GROUPS),
        ("", WORDS, [f"GSM10{n}" for n in range(6)]),
        ("Name", WORDS, [f"/runs/{name}.bam" for name in LINES]),
        ("ID_REF", list(range(24)), LINES),
        ("#OTU ID", list(range(24)), GROUPS),
        ("Protein IDs", WORDS, GROUPS),
        ("Composite.Element.REF", WORDS, LINES),
        (
            "",
            [word.upper()[: 4 + n % 3] + str(n) for n, word in enumerate(WORDS)],
            [f"S{n}" for n in range(6)],
        ),
        ("transcript_id", WORDS, [f"S{n}" for n in range(6)]),
    ],
)
def test_names_show_samples_in_columns(heading, rows, columns):
    table(heading, rows, columns).to_csv("a.tsv", sep="\t")
    views = read_views("a.tsv")
    assert_turned(views, columns)
    assert any("--no-transpose" in note for note in views.notes)
    assert len(read_views("a.tsv", transpose=False)) == 24


@pytest.mark.parametrize(
    ("heading", "rows", "columns"),
    [
        ("sample", [f"P{n:03}" for n in range(24)], [f"S{n}" for n in range(6)]),
        ("sample", [f"CD{n}" for n in range(24)], ["age", "bmi", "crp", "il6", "hb", "ldl"]),
        ("sample", WORDS, SYMBOLS[::4]),
        ("", WORDS, [f"V{n}" for n in range(6)]),
        ("country", WORDS, [f"Y{1990 + n}" for n in range(6)]),
        ("compound", WORDS, ["mass", "logP", "rings", "HBD", "HBA", "TPSA"]),
        ("patient_id", list(range(24)), [f"cell_{n}" for n in range(6)]),
    ],
)
def test_tidy_tables_stay_as_they_are(heading, rows, columns):
    table(heading, rows, columns).to_csv("a.csv")
    assert_array_equal(read_views("a.csv").tables[0], COUNTS)


@pytest.mark.parametrize(
    ("heading", "rows", "columns"),
    [
        ("", WORDS, [f"S{n}" for n in range(6)]),
        ("sample", WORDS, [f"MB-{n:04}" for n in range(6)]),
        ("gene", WORDS, ["liver", "brain", "heart", "lung", "skin", "gut"]),
        ("", [f"GSM10{n}" for n in range(24)], BARCODES),
        ("id", [f"P{n}" for n in range(24)], [f"cell_{n}" for n in range(6)]),
    ],
)
def test_an_axis_in_doubt_stops_unless_other_input_settles_it(heading, rows, columns):
    table(heading, rows, columns).to_csv("a.csv")
    with pytest.raises(InputError, match=r"rows or the columns.*--transpose"):
        read_views("a.csv")
    assert_turned(read_views("a.csv", transpose=True), columns)
    pd.Series([0, 1] * 3, pd.Index(columns, name="id"), name="kind").to_csv("truth.csv")
    assert_turned(read_views("a.csv", truth="truth.csv"), columns)


def test_coordinates_show_features_in_rows_without_ids():
    peaks = pd.DataFrame({"#chr": "chr1", "start": range(24), "end": range(9, 33)})
    peaks.join(table("", range(24), GROUPS)).to_csv("a.csv", index=False)
    assert_turned(read_views("a.csv"), GROUPS)


def test_numbered_annotations_are_told_by_their_values():
    wide = table("gene", SYMBOLS, BARCODES).assign(pct1=0.5, pct2=0.7, other1=COUNTS[:, 0])
    wide.to_csv("a.csv")
    assert list(read_views("a.csv").ids) == [*BARCODES, "other1"]


def test_two_assays_show_each_other_their_samples():
    samples = [f"MB-{n:04}" for n in range(6)]
    table("sample", WORDS, samples).to_csv("a.csv")
    table("sample", [word[::-1] for word in WORDS], samples).to_csv("b.csv")
    assert_turned(read_views("a.csv", "b.csv"), samples)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=40)
@given(
    extra=st.lists(st.sampled_from(list(ANNOTATIONS)), unique=True),
    n_before=st.integers(0, 7),
    samples=st.sampled_from([BARCODES, GROUPS, LINES]),
    saved=st.sampled_from([("a.tsv", "\t"), ("a.txt", "\t"), ("a.csv", ",")]),
    above=st.sampled_from(["", "# made today\n", '!Title\t"A, B"\n\n' * 50]),
    below=st.sampled_from(["", "!table_end\n", "\n# 24 rows\n", "\nSource: the lab\n"]),
)
def test_annotations_and_comments_change_nothing(
    write, extra, n_before, samples, saved, above, below
):
    wide = table("gene", SYMBOLS, samples).assign(**ANNOTATIONS)
    text = wide[[*extra[:n_before], *samples, *extra[n_before:]]].to_csv(sep=saved[1])
    views = read_views(write(above + text + below, saved[0]))
    assert_turned(views, samples)
    assert list(views.features[0]) == SYMBOLS
    assert all(repr(name) in " ".join(views.notes) for name in extra)


def test_the_features_names_may_come_last_be_blank_or_repeat():
    names = ["", *SYMBOLS[:22], SYMBOLS[0]]
    table("Hugo_Symbol", names, BARCODES).to_csv("a.csv")
    assert list(read_views("a.csv").features[0]) == names
    table("", SYMBOLS, BARCODES).assign(gene=SYMBOLS).to_csv("b.csv", index=False)
    assert list(read_views("b.csv").features[0]) == SYMBOLS


@pytest.mark.parametrize("transpose", [None, True])
def test_exclude_and_include_name_either_axis_of_a_turned_table(transpose):
    table("gene", SYMBOLS, [*BARCODES[:5], "Mean"]).to_csv("a.csv")
    views = read_views("a.csv", exclude=[BARCODES[0], SYMBOLS[0]], transpose=transpose)
    assert_turned(views, BARCODES[1:5], COUNTS[1:, 1:5])
    assert read_views("a.csv", include="Mean", transpose=transpose).ids[-1] == "Mean"


def test_a_word_in_a_sample_is_an_error_and_not_an_annotation(write):
    text = table("gene", SYMBOLS, GROUPS).astype(object)
    text.iloc[3, 2] = "low"
    with pytest.raises(InputError, match=r"row 5 \('ZNF3'\), column 4 \('wt_3'\) holds 'low'"):
        read_views(write(text.to_csv()))


@pytest.mark.parametrize(
    "header",
    [
        "#Patient,Age,Months\n#STRING,NUMBER,NUMBER\n#1,1,1\nid,age,time",
        "#id,age,time\n#q2:types,numeric,numeric",
        "# id,age,time",
        "id,age,time\n,years,months",
        "id,age,time\nstring,continuous,continuous\n# checked",
        "id,visit,visit\n,age,time",
        ",age,time\nid,,",
        "id,age,time\n,-,-",
    ],
)
def test_rows_around_the_header_are_not_samples(write, header):
    views = read_views(write(f"{header}\na,40,1.5\n# moved,,\nb,[Not Available],2\nc,50,3\n#,,\n"))
    assert (list(views.ids), list(views.features[0])) == (list("abc"), ["age", "time"])
    assert_array_equal(views.tables[0], [[40, 1.5], [np.nan, 2], [50, 3]])


def test_ids_may_begin_like_comments(write):
    assert list(read_views(write("id,x,y\n#1,1,2\n#B,3,4\nc,5,6\n")).ids) == ["#1", "#B", "c"]


def test_a_row_of_groups_is_the_truth_and_never_a_feature(write):
    header, rows = table("gene", SYMBOLS, LINES).to_csv(lineterminator="\n").split("\n", 1)
    path = write(f"{header}\nLabel,a,a,a,b,b,b\n{rows}")
    assert_turned(read_views(path), LINES)
    assert_turned(read_views(path, exclude="Label"), LINES)
    assert list(read_views(path, truth="Label").truth) == list("aaabbb")


@pytest.mark.parametrize(
    "text",
    [
        "#1.2\n2\t2\nName\tDescription\tx\ty\np\t7\t1\t2\nq\t8\t3\t4\n",
        "#1.3\n2\t2\t2\t1\nid\tu\tv\tx\ty\ndose\tna\tna\t5\t9\np\t7\t0\t1\t2\nq\t8\t0\t3\t4\n",
        "#1.3\n2\t2\t0\t90\nid\tx\ty\n" + "dose\t5\t9\n" * 90 + "p\t1\t2\nq\t3\t4\n",
    ],
    ids=["1.2", "1.3", "many rows of annotations"],
)
def test_gct_states_its_annotations(write, text):
    assert_turned(read_views(write(text, "a.gct")), ["x", "y"], np.array([[1, 2], [3, 4]]))


def test_barcodes_are_joined_on_a_part(write):
    for name, end in [("a", "A-11R-07"), ("b", "B-21D-05")]:
        table("gene", SYMBOLS, [sample + end for sample in BARCODES]).to_csv(f"{name}.csv")
    with pytest.raises(InputError, match="`--id-part 15`"):
        read_views("a.csv", "b.csv")
    clinic = write(f"id,kind\n{BARCODES[1]}Z,x\n{BARCODES[0]}Z,y\n")
    for part in (15, "15", r"(.*-01)[A-Z]"):
        views = read_views("a.csv", "b.csv", truth=clinic, id_part=part)
        assert_turned(views, BARCODES)
        assert views.present.all()
        assert list(views.truth[:2]) == ["y", "x"]
        assert read_covariates(clinic, views, id_part=part)["kind"].iloc[0] == "y"
    with pytest.raises(InputError, match="both become 'TCGA'"):
        read_views("a.csv", "b.csv", id_part=4)
    with pytest.raises(InputError, match="regular expression"):
        read_views("a.csv", id_part="(")


def test_a_clinical_table_is_matched_on_the_column_that_has_the_samples(write):
    views = read_views(write("id,x\ns1,1\ns2,2\n", "a.csv"))
    clinic = write("PATIENT_ID,SAMPLE_ID,age\np2,s2,'--\np1,s1,50\n")
    assert_array_equal(read_covariates(clinic, views)["age"], [50, np.nan])


CASES = {
    "xena/mrna.tsv": {},
    "xena/mrna.tsv xena/mirna.tsv": {},
    "cbioportal/mrna.txt cbioportal/cna.txt": {},
    "featurecounts.txt": {},
    "otu_table.tsv": {},
    "GSE0_series_matrix.txt": {},
    "geo_10x/GSM1_a_matrix.mtx.gz": {},
    "atac": {},
    "sorted/a.parquet sorted/b.parquet": {},
    "barcodes/rna.tsv barcodes/meth.tsv": {"id_part": 15},
}


@pytest.mark.parametrize("names", CASES)
def test_example_files(shared, names):
    views = read_views(*(shared / "cases/files" / name for name in names.split()), **CASES[names])
    assert [table.shape for table in views.tables] == [(30, 80)] * len(names.split())
    pattern = "70{:02}" if "sorted" in names else "TCGA-ZZ-{:04}-01"
    assert sorted(views.ids) == [pattern.format(number) for number in range(30)]


def test_example_clinical_table(shared):
    folder = shared / "cases/files/cbioportal"
    clinic = read_covariates(folder / "clinical.txt", read_views(folder / "mrna.txt"))
    assert [dtype.kind for dtype in clinic.dtypes] == list("OffO")
    assert clinic["AGE"].isna().any()
