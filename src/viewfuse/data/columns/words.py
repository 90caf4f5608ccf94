"""The words of free text: what counts as text, and which words become features."""

import html
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from statistics import median

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer

from viewfuse._runtime.types import Array, Sparse

MIN_WORDS = 3  # in the median cell of a column of text
MAX_NAME_WORDS = 5  # so many capitalised words may be a person or an address
SENTENCE_WORDS = 8  # no name of a protein or a compound is as long, as a rule
MIN_STOP_WORD_SHARE = 0.2  # English prose has twice as much, and names have next to none
MAX_TERMS = 20_000  # bounds the cost
MIN_DOCUMENTS = 2  # a word of one document links it to no other
MIN_TAGGED = 5  # documents, before brackets around a word count as a habit

# Chinese and Japanese have no spaces, so a character is a word. `\w` lacks Indic vowel signs.
_HAN = "\u3040-\u30ff\u3400-\u9fff"
_LETTER = rf"[^\W\d_{_HAN}]"
_WORD = re.compile(rf"[{_HAN}]|{_LETTER}(?:[^\W_{_HAN}]|[\u0900-\u0963\u0971-\u0dff])+")
_ASCII_WORD = re.compile(r"[a-z][a-z\d]+")  # the same, three times as fast
_PIECE = re.compile(rf"[{_HAN}]|[^\s{_HAN}]*{_LETTER}[^\s{_HAN}]*")
_MARKUP = re.compile(r"</?[a-zA-Z][^<>]{0,500}>|(?:https?://|www\.)\S+")
_BARE_ENTITY = re.compile(r"(?<![&\w])(?=(?:quot|amp|lt|gt|nbsp|#\d+);)")  # exports lose the "&"
_TAG = re.compile(r"[(\[](\w+)[)\]]")


def is_text(cells: Sequence[str]) -> bool:
    """Whether the cells are phrases, and not single words, codes or proper names."""
    pieces = [_PIECE.findall(cell[:1000]) for cell in cells]
    length = median(map(len, pieces)) if pieces else 0
    n_names = sum(map(_is_proper_name, pieces))
    return length > MAX_NAME_WORDS or (length >= MIN_WORDS and 2 * n_names < len(pieces))


def is_prose(cells: Sequence[str]) -> bool:
    """Whether the cells are sentences, which nobody would use to name a row."""
    if not is_text(cells):
        return False
    pieces = [_PIECE.findall(cell[:1000].lower()) for cell in cells]
    are_stop_words = [piece in ENGLISH_STOP_WORDS for own in pieces for piece in own]
    is_long = median(map(len, pieces)) >= SENTENCE_WORDS
    return is_long or bool(np.mean(are_stop_words) >= MIN_STOP_WORD_SHARE)


def without_markup(text: str) -> str:
    """The text without HTML and web addresses.

    >>> without_markup("&lt;b&gt;Fish&lt;/b&gt; &amp; chips").split()
    ['Fish', '&', 'chips']
    """
    if ";" in text:
        text = html.unescape(_BARE_ENTITY.sub("&", text))
    return _MARKUP.sub(" ", text) if "<" in text or "//" in text or "www." in text else text


def words_of(text: str) -> list[str]:
    """The words of two or more characters, in lower case. Saved models rely on this rule.

    >>> words_of("It's 2 <b>Cafés</b>, B12!")
    ['it', 'cafés', 'b12']
    """
    text = without_markup(text)
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    return _WORD.findall(unicodedata.normalize("NFKC", text).lower())


def count_words(documents: Sequence[str], vocabulary: Sequence[str]) -> Sparse:
    vectoriser = CountVectorizer(analyzer=words_of, vocabulary=vocabulary, dtype=np.float32)
    return sparse.csr_array(vectoriser.transform(documents))


def choose_words(documents: Sequence[str]) -> tuple[Array, Sparse, list[str]]:
    """The vocabulary, its counts in each document, and the tags that were left out of it."""
    if not any(map(words_of, documents)):
        return np.array([], object), sparse.csr_array((len(documents), 0)), []
    vectoriser = CountVectorizer(analyzer=words_of, dtype=np.float32)
    counts = sparse.csr_array(vectoriser.fit_transform(documents))
    words = vectoriser.get_feature_names_out()
    n_documents = np.bincount(counts.indices, minlength=len(words))
    tags = _tags(documents, dict(zip(words, n_documents, strict=True)))
    unwanted = ENGLISH_STOP_WORDS.union(tags)
    is_wanted = np.array([word not in unwanted for word in words])
    is_shared = is_wanted & (n_documents >= MIN_DOCUMENTS)
    candidates = np.flatnonzero(is_shared if is_shared.any() else is_wanted)
    commonest = np.argsort(-n_documents[candidates], kind="stable")[:MAX_TERMS]
    kept = np.sort(candidates[commonest])
    return words[kept], counts[:, kept].sorted_indices(), tags


def _tags(documents: Sequence[str], n_documents: dict[str, int]) -> list[str]:
    """The words that mostly stand alone in brackets, as "(Reuters)" and "[deleted]" do.

    They say where a text came from, and would group texts by that and not by their subject.
    """
    bracketed = Counter(word for text in documents for word in set(_TAG.findall(text.lower())))
    return sorted(
        word
        for word, count in bracketed.items()
        if count >= MIN_TAGGED and 2 * count > n_documents.get(word, np.inf)
    )


def _is_proper_name(pieces: list[str]) -> bool:
    is_capitalised = [piece.lstrip("(\"'")[:1].isupper() for piece in pieces]
    return 2 * sum(is_capitalised) > len(pieces) and not "".join(pieces).isupper()
