"""Decoding of a text file into chunks of whole lines."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TextIO

import numpy as np

from hebbkit.io.tables.layout.inference import HEAD_ROWS
from hebbkit.io.tables.layout.rows import SKIPPED_LINE
from hebbkit.io.tables.messages import TableError
from hebbkit.io.tables.source import Source

CHUNK_CHARACTERS = 1 << 21
MAX_LINE_CHARACTERS = 1 << 25
# Each block has a cost for each column, so a chunk of long lines is larger.
_LONG_LINE_CHARACTERS = 1 << 15
_LONG_LINE_CHUNK_FACTOR = 8
_COMMON_ENCODINGS = [("encoding", name) for name in ("gbk", "cp1252", "utf-16")]


class TextChunk(NamedTuple):
    """Whole lines, without a line terminator after the last."""

    first_line: int
    line_count: int
    text: str


def iter_text_chunks(source: Source) -> Iterator[TextChunk]:
    """Yield the decoded text, with `SKIPPED_LINE` for each line in `skip_lines`."""
    encoding, skipped_ranges = source.options.encoding, source.options.parse_skip_lines()
    try:
        stream = io.TextIOWrapper(source.stream, codecs.lookup(encoding).name)
    except LookupError:
        raise TableError(
            f"{encoding!r} is no known encoding", suggestions=_COMMON_ENCODINGS
        ) from None
    first_line = 1
    try:
        while text := _read_whole_rows(stream):
            text = _remove_padding(text.removeprefix("\ufeff"), first_line).removesuffix("\n")
            end_line = first_line + _count_character(text, "\n") + 1
            if ranges := [r for r in skipped_ranges if r.start < end_line and r.stop > first_line]:
                lines = text.split("\n")
                for skipped in ranges:
                    for line in range(max(skipped.start, first_line), min(skipped.stop, end_line)):
                        lines[line - first_line] = SKIPPED_LINE
                text = "\n".join(lines)
            yield TextChunk(first_line, end_line - first_line, text)
            first_line = end_line
    except UnicodeError:
        raise TableError(f"the text is not {encoding}", suggestions=_COMMON_ENCODINGS) from None
    finally:
        if not source.stream.closed:
            stream.detach()  # the wrapper would close standard input


def iter_lines(chunks: Iterable[TextChunk]) -> Iterator[tuple[int, str]]:
    """Yield the number and the stripped text of each line that is neither empty nor skipped."""
    for chunk in chunks:
        for line, text in enumerate(map(str.strip, chunk.text.split("\n")), chunk.first_line):
            if text and text != SKIPPED_LINE:
                yield line, text


def _read_whole_rows(stream: TextIO) -> str:
    """Read a chunk, the rest of its last line, and the rest of a quoted cell that is open."""
    text = stream.read(CHUNK_CHARACTERS)
    if len(text) - text.rfind("\n", 0, text.rfind("\n")) > _LONG_LINE_CHARACTERS:
        text += stream.read(CHUNK_CHARACTERS * (_LONG_LINE_CHUNK_FACTOR - 1))
    quote_count, remainder = _count_character(text, '"'), ""
    for _ in range(HEAD_ROWS):
        line = stream.readline(MAX_LINE_CHARACTERS)
        if len(line) == MAX_LINE_CHARACTERS:
            raise TableError(f"a line exceeds the limit of {MAX_LINE_CHARACTERS:,} characters")
        remainder += line
        quote_count += line.count('"')
        if not line or quote_count % 2 == 0 or len(remainder) > CHUNK_CHARACTERS:
            break
    return text + remainder


def _count_character(text: str, character: str) -> int:
    """Count an ASCII character. NumPy is vectorized, and `str.count` is not."""
    if character not in text:
        return 0
    return int(np.count_nonzero(np.frombuffer(text.encode(), np.uint8) == ord(character)))


def _remove_padding(text: str, first_line: int) -> str:
    """Remove NUL characters that are C string terminators or pad the end. Others are damage."""
    if "\0" not in text:
        return text
    if re.match(r"(?s)(?:[^\0]\0){2}|(?:\0[^\0]){2}", text):
        encodings = [("encoding", "utf-16-be" if text[0] == "\0" else "utf-16-le")]
        raise TableError("the text appears to be UTF-16", suggestions=encodings)
    text = re.sub(r"(?<!\0)\0(?=\n|\Z)|(?<=\n)\0++\Z", "", text)
    if "\0" in text:
        line = first_line + text.count("\n", 0, text.index("\0"))
        raise TableError("the file is damaged: NUL bytes have replaced data", line=line)
    return text
