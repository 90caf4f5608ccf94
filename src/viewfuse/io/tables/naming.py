"""How portals, instruments and people name samples, features and the columns around them."""

import re

import numpy as np

from viewfuse._runtime.types import Array

_ROLE = "sample|patient|subject|donor|cell|mouse|rep|replicate|ctrl|control|case|tumou?r|wt|ko"
ACCESSION = re.compile(
    r"(?=.*\d)[A-Z]{3,}([-.][A-Z\d]{2,}){2,}"  # the barcodes of TCGA, GTEx and the like
    r"|(GSM|[SED]R[RSX]|SAM[NED][AG]?)\d{3,}.*"  # accessions of GEO, SRA and BioSample
    r"|(.*[\W_])?[ACGT]{12,24}([\W_].*)?"  # cell barcodes
    r"|(?i:.*\.(bam|sam|cel|fastq|fq|mzml|raw)(\.gz)?( .*)?)"
)
NUMBERED_SAMPLE = re.compile(rf"(.*[\W_])?({_ROLE})[\W_]?\d.*", re.IGNORECASE)
SAMPLE_WORD = re.compile(rf"(.*[\W_])?({_ROLE}|normal|pool|blank|qc|mock)([\W_\d].*)?", re.I)
FEATURE = re.compile(
    r"(?i:(gene|feature|probe|protein|peak|marker|metabolite|otu|asv|taxon)[\W_]?\d+)"
    r"|(ENS[A-Z]*[GTP]|cg|rs|ILMN_|A_\d\d_P|[NX][MRP]_|HMDB|MIMAT|FBgn|WBGene|AT\dG)\d{3,}.*"
    r"|Y[A-P][LR]\d{3}[WC].*|.*_at|(?i:([a-z]{3}-)?(mir|let)-\d.*)|chr\w+[-:_]\d+.*"
    r"|[dk]__.*|[ACGT]{50,}"
)
VARIABLE = re.compile(r"\D*|([fvxgq]|col|column|var|feat|dim|pc)[\W_]?\d+", re.IGNORECASE)
SERIAL = re.compile(r"S[-_]?\d+|[A-Z].*\d{3}.*")
SYMBOL = re.compile(r"[A-Z][A-Z\d-]{1,9}")
# Xena heads its column of genes "sample". Compounds and symbols are samples in some fields.
NEUTRAL_HEADING = re.compile(r"|unnamed: 0|samples?|id|names?|index|compound|symbol", re.IGNORECASE)
# Only features have a place on a chromosome, in a spectrum or in a taxonomy.
LOCATION = re.compile(r"(.* )?(chr|chrom|chromosome|cytoband|m/z|mzmed|taxonomy)", re.IGNORECASE)
ANNOTATION = re.compile(
    r"(.*[\W_])?(chr|chrom|chromosome|start|end|stop|strand|length|width|pos|position|locus|"
    r"cytoband|ids?|symbol|description|biotype|taxonomy|lineage|gc|m/?z|mzmed|rt|retention|mass|charge|"
    r"score|confidence|[pq][\W_]?val(ue)?|padj|fdr|log2?fc|(base)?mean|average|median|total|sum)"
    r"([\W_]\D*)?|chrom(start|end)|name",
    re.IGNORECASE,
)
_GENE_FAMILY = re.compile(
    r"(ABC[A-G]|ADAM|AKT|ALDH|ATP|BCL|BRCA|CCDC|CCL|CCN[A-E]|CD|CDK|COL|CXCL|CYP|ERBB|ESR|FAM|FGF|"
    r"FOX[A-P]|GATA|HOX[A-D]|IL|KRT|LINC|MAPK|MMP|PIK|RAB|RP[LS]|SLC|SOX|TMEM|TP|TRIM|WNT|ZNF)\d"
    r"|(A1BG|ACTB|EGFR|GAPDH|[HKN]RAS|MYC|PTEN)\b"
)
LABELS_TO_JUDGE = 1000
MIN_GENE_FAMILIES = 3  # one or two may be chance, such as patients "CD1" and "TP2"


def matches(pattern: re.Pattern[str], labels: Array) -> Array:
    """Mark the labels that a pattern fits. A label's first 200 characters are enough to tell."""
    return np.array([pattern.fullmatch(label[:200]) is not None for label in labels], bool)


def spread(labels: Array) -> Array:
    """Evenly spaced labels, as many as it takes to judge them all."""
    return labels[:: len(labels) // LABELS_TO_JUDGE + 1]


def mostly(pattern: re.Pattern[str], labels: Array) -> bool:
    return 2 * int(matches(pattern, labels).sum()) > len(labels)


def is_series(labels: Array) -> bool:
    """Whether the labels are numbered by one scheme: they have few templates, or one length."""
    templates = [template(label) for label in labels]
    is_numbered = 2 * sum("0" in each for each in templates) > len(labels)
    return is_numbered and (
        len(set(templates)) <= len(labels) / 2 or len(set(map(len, labels))) == 1
    )


def are_gene_symbols(labels: Array) -> bool:
    """Symbols have no common form, but any list of them has members of the large families."""
    found = (_GENE_FAMILY.match(label.upper()) for label in labels)
    families = [match[1] or match[2] for match in found if match]
    return len(set(families)) >= MIN_GENE_FAMILIES and len(families) > 0.03 * len(labels)


def template(label: str) -> str:
    """The label with each of its numbers as 0."""
    return re.sub(r"\d+", "0", label)


def shape(label: str) -> str:
    """The label with each of its numbers as 0, and each of its words as a."""
    return re.sub(r"[^\W\d_]+", "a", template(label))
