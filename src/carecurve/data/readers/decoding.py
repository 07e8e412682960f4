"""Open a text file, which may be compressed, as a stream of characters."""

import codecs
import gzip
import io
from pathlib import Path
from typing import IO

from carecurve.core.errors import InputError, format_option
from carecurve.data.readers.formats import STATISTICAL_FORMAT_BY_SUFFIX

ENCODING_SAMPLE_BYTES = 1 << 20


def open_text(path: Path, encoding: str | None) -> IO[str]:
    """Open `path` in `encoding` or, if that is None, in the encoding that the library detects."""
    encoding = encoding or _detect_file_encoding(path)
    with io.TextIOWrapper(open_bytes(path), encoding, newline="") as stream:
        has_cr_line_endings = stream.readline(ENCODING_SAMPLE_BYTES).endswith("\r")
    # Translating line endings would also alter the carriage returns in quoted cells.
    newline = None if has_cr_line_endings else "\n"
    return io.TextIOWrapper(open_bytes(path), encoding, newline=newline)


def create_binary_content_error(path: Path) -> InputError:
    """Return the error for a file that has no known binary extension and is not text."""
    suffixes = [".parquet", ".xlsx", *STATISTICAL_FORMAT_BY_SUFFIX, ".gz"]
    return InputError(
        f"{path} is not text in UTF-8, UTF-16 or cp1252. Specify its {format_option('encoding')}, "
        f"save it as CSV, or use the extension of its format: {', '.join(suffixes)}."
    )


def open_bytes(path: Path) -> gzip.GzipFile | io.BufferedReader:
    """Open `path` in binary mode, decompressing it if its extension is .gz."""
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def _detect_file_encoding(path: Path) -> str:
    sample = _read_non_ascii_sample(path)
    return detect_encoding(sample, path) if sample else "utf_8"


def detect_encoding(sample: bytes, path: Path) -> str:
    """Return the name of the encoding of `sample`, which was read from `path`."""
    from charset_normalizer import from_bytes

    matches = from_bytes(sample, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0)
    if not matches:
        raise create_binary_content_error(path)
    # The library can rank cp1252 above valid UTF-8 that has many symbols, such as minus signs.
    return min(matches, key=lambda match: match.encoding != "utf_8").encoding


def _read_non_ascii_sample(path: Path) -> bytes:
    """Return the first block of `path` that is not ASCII, ending at a character boundary."""
    with open_bytes(path) as stream:
        while block := stream.read(ENCODING_SAMPLE_BYTES):
            if block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                return block
            if not block.isascii():
                return block + stream.readline(ENCODING_SAMPLE_BYTES)
    return b""
