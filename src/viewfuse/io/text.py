"""The content of a text file as UTF-8, unpacked if its name says that it is compressed."""

from pathlib import Path

import chardet
import pyarrow as pa

from viewfuse.errors import InputError
from viewfuse.io.limits import Budget
from viewfuse.io.request import COMPRESSED, Request, option

BLOCK_BYTES = 2**24
MIN_CONFIDENCE = 0.04  # tuned: wrong guesses for a few accented Latin names score up to 0.03
_ONLY_LETTERS = bytes.maketrans(bytes(range(64)), b" " * 64)


def read_utf8(path: Path, request: Request) -> bytes:
    budget, blocks = Budget(path), []
    with pa.input_stream(str(path), compression=COMPRESSED.get(path.suffix.lower())) as stream:
        while block := stream.read(max(BLOCK_BYTES, budget.stored)):
            budget.add(len(block))
            blocks.append(block)
    content = b"".join(blocks)
    if request.encoding or not content.isascii():
        encoding = request.encoding or _encoding(content)
        try:
            content = content.decode(encoding).removeprefix("\ufeff").encode()
        except (UnicodeError, LookupError) as error:
            raise _not_text(path, encoding) from error
        if not request.encoding and not encoding.lower().startswith("utf"):
            request.notes.append(
                f"{path} was read as {encoding}. To change, use {option('encoding')}."
            )
    if b"\0" in content:
        raise _not_text(path, "utf-8")
    return content


def _encoding(content: bytes) -> str:
    """The detector judges language, and finds none among numbers, so it is shown the words."""
    words = (word for word in content.translate(_ONLY_LETTERS).split() if not word.isascii())
    guess = chardet.detect(b" ".join(words), encoding_era=chardet.EncodingEra.MODERN_WEB)
    return (
        guess["encoding"]
        if guess["encoding"] and guess["confidence"] > MIN_CONFIDENCE
        else "cp1252"
    )


def _not_text(path: Path, encoding: str) -> InputError:
    return InputError(
        f"{path} is not text in the encoding {encoding!r}. Give it the suffix of its real format, "
        f"or name its encoding in {option('encoding')}, such as 'cp1252' or 'utf-16-le'."
    )
