"""Sentence embeddings, by sentence-transformers, which the extra `text` installs."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from viewfuse._runtime.types import Array
from viewfuse.data.columns.words import without_markup
from viewfuse.errors import InputError, import_extra
from viewfuse.progress import log

PROBE = "The ferry leaves the harbour at nine."  # saved models hold its embedding
BLOCK_TEXTS = 4096  # between two reports of progress


def located(model: str) -> str:
    """A folder as a path that holds from anywhere; a name on Hugging Face as it is."""
    folder = Path(model).expanduser()
    return str(folder.resolve()) if folder.is_dir() else model


def embed(documents: Sequence[str], model: str) -> Array:
    """A row of length 1 for each document, or of NaN for an empty one."""
    codes, distinct = pd.factorize(np.array(documents, object), sort=True)
    cleaned = [without_markup(text) for text in distinct]
    blocks = []
    for start in range(0, len(cleaned), BLOCK_TEXTS):
        log.info("Embedding texts: %d of %d", start, len(cleaned))
        block = cleaned[start : start + BLOCK_TEXTS]
        blocks.append(
            _load(model).encode(block, normalize_embeddings=True, show_progress_bar=False)
        )
    vectors = np.vstack(blocks).astype(np.float32)
    vectors[distinct == ""] = np.nan
    return vectors[codes]


@lru_cache(maxsize=1)
def _load(model: str) -> Any:
    log.info("Loading %s", model)
    library = import_extra("sentence_transformers", "text")
    try:
        return library.SentenceTransformer(model, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"The embedding model {model!r} could not be loaded. In `embed=` / `--embed`, give a "
            "folder or a name on Hugging Face, such as 'sentence-transformers/all-MiniLM-L6-v2'. "
            f"The reason: {str(error).splitlines()[0]}"
        ) from error
