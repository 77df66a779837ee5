"""Fuzz the table reader for a bounded time: python tests/fuzz/layouts.py [SECONDS] [SEED].

A valid file must read back, or raise an error that suggests an option. A file with one mistyped
number must be refused. A randomly mutated file must give a table or a one-line `TableError`.
"""

import csv
import io
import random
import sys
import tempfile
import time
import warnings
import zipfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.io import savemat

sys.path.append(str(Path(__file__).parents[1]))

import table_files

from hebbkit.io.preparation import Preparation
from hebbkit.io.tables import TableError, read_table
from hebbkit.io.tables.formats import text as text_format

LABELS = ["a", "b", "New York", "猫", "p;q", "p, q", '5" disk', "-", "#1"]
NAMES = ["x", "y1", "mass (g)", "Größe", "a,b", "petal width"]
PREAMBLES = ["", "", "", "\ufeff", "# a comment on the whole file\n", "Results\n", "Run 3, May\n\n"]
TYPOS = ["1.o", "12x", "3..4", "l.5"]
MUTATIONS = [
    *",;\t |\"'\n\r#%.-e0\0\x0c\xa0\u2028²:{}?x\\",
    *("", "NA", "\n\n", "inf", "1e999", "9" * 30, "---", "31/12/2024", "#n ", "@data\n", "999999"),
]
SENTINEL = 4321.5  # the number that a typo replaces


def generate_rows(rng, *, ends_with_label=None):
    """Return rows that start with a number. The last column is a label, a number or either."""

    def generate_integer():
        return rng.randint(-9, 999)

    def generate_float():
        return round(rng.gauss(0, 30), rng.choice([1, 2, 4])) or 0.5

    def generate_label():
        return rng.choice(LABELS)

    generators = [rng.choice([generate_integer, generate_float])]
    if ends_with_label is None:
        choices = [generate_integer, generate_float, generate_label]
        generators += rng.choices(choices, k=rng.randint(0, 4))
    else:
        generators += [generate_float] * rng.randint(1, 3)
        generators += [generate_label if ends_with_label else generate_integer]
    return [
        [generate() for generate in generators] for _ in range(rng.choice([1, 2, 3, 5, 12, 40]))
    ]


def format_delimited(rng, rows):
    separator, decimal = rng.choice([",.", ";.", ";,", "\t.", "\t,", " .", " ,", "|."])
    decimal = decimal if rows[0][1:] else "."  # one column of 1,5 reads as two columns
    stream = io.StringIO()
    quoting = rng.choice([csv.QUOTE_MINIMAL] * 3 + [csv.QUOTE_ALL])
    writer = csv.writer(stream, delimiter=separator, quoting=quoting)
    if rng.random() < 0.5:
        writer.writerow(rng.sample(NAMES, len(rows[0])))
    spacing = rng.choice([0, 0.1])
    for row in rows:
        writer.writerow(str(v).replace(".", decimal) if isinstance(v, float) else v for v in row)
        stream.write("\n" * (rng.random() < spacing))
    return rng.choice(PREAMBLES) + stream.getvalue()


# For each text format: `ends_with_label`, and a function of a generator and the rows.
TEXT_FORMATS = [
    *[(None, format_delimited)] * 4,
    (True, lambda rng, rows: table_files.format_arff(rows, LABELS, sparse=rng.random() < 0.5)),
    (True, lambda rng, rows: table_files.format_som_pak(rows)),
    (False, lambda rng, rows: table_files.format_svmlight(rows)),
    (False, lambda rng, rows: table_files.format_octave(X=rows)),
]
# Each writes a float array to a path.
BINARY_WRITERS = [
    lambda path, X: path.write_bytes(table_files.encode_idx(X)),
    lambda path, X: path.write_bytes(table_files.encode_fcs(X, NAMES[:2])),
    lambda path, X: savemat(path, {"X": X}, appendmat=False, do_compression=True),
    lambda path, X: pd.DataFrame(X, columns=NAMES[:2]).assign(kind="a").to_parquet(path),
    lambda path, X: pd.DataFrame(X).to_excel(path, engine="openpyxl"),
    lambda path, X: table_files.write_ods(path, X.tolist()),
    lambda path, X: table_files.write_xls(path, X.tolist()),
]


def mutate_text(rng, text):
    for _ in range(rng.randint(1, 5)):
        index = rng.randint(0, len(text))
        text = text[:index] + rng.choice(MUTATIONS) + text[index + rng.randint(0, 3) :]
    return text


def mutate_binary_file(rng, path):
    """Mutate some bytes or, in a workbook's archive, the XML."""
    if not zipfile.is_zipfile(path):
        data = bytearray(path.read_bytes())
        indices = [index for index, byte in enumerate(data) if byte not in b" \xff"]
        for index in rng.sample(indices, rng.randint(1, 3)):
            data[index] = rng.randrange(256)
        path.write_bytes(data)
        return
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name).decode() for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, xml in members.items():
            if name.endswith(("sheet1.xml", "content.xml")):
                old, new = rng.choice("0123AB"), rng.choice(["", "-1", "0", "ZZ", "99999", "x"])
                index = xml.find(old, rng.randrange(len(xml)))
                xml = xml if index < 0 else xml[:index] + new + xml[index + 1 :]
            archive.writestr(name, xml)


def write_random_file(rng, path):
    """Return the kind of trial, and the rows that a valid file has."""
    if rng.random() < 0.1:
        rng.choice(BINARY_WRITERS)(path, np.arange(12.0).reshape(6, 2) / 4)
        mutate_binary_file(rng, path)
        return "mutated", []
    ends_with_label, format_rows = rng.choice(TEXT_FORMATS)
    rows = generate_rows(rng, ends_with_label=ends_with_label)
    trial = rng.choice(["valid", "mutated", "typo" if len(rows) > 2 else "valid"])
    if trial == "typo":
        rng.choice(rows)[0] = SENTINEL
    text = format_rows(rng, rows)
    for spelling in ("4321.5", "4321,5", f"{SENTINEL:.16e}"):
        text = text.replace(spelling, rng.choice(TYPOS))
    path.write_bytes((mutate_text(rng, text) if trial == "mutated" else text).encode())
    return trial, rows


def run_trial(rng, path):
    """Read one random file. Return a description of the failure, or None."""
    trial, rows = write_random_file(rng, path)
    content = path.read_bytes()[:600]
    options = {"samples_in_columns": rng.random() < 0.1, "keep_empty_rows": rng.random() < 0.2}
    try:
        with patch.object(text_format, "CHUNK_CHARACTERS", rng.choice([250, 1 << 21])):
            frame = read_table(path, **options if trial == "mutated" else {})
        if trial == "mutated":
            assert len(Preparation.learn([frame]).apply(frame)) == len(frame)
    except TableError as error:
        if "\n" in str(error) or (trial == "valid" and not error.suggestions):
            return f"unclear error {str(error)!r} for {content!r}"
    except BaseException as error:  # a panic in Rust is not an Exception
        if isinstance(error, KeyboardInterrupt):
            raise
        return f"{error!r} for {content!r}"
    else:
        if trial == "typo" or (trial == "valid" and table_files.get_rows(frame) != rows):
            return f"misread {content!r} as {frame.to_dict('list')}"
    return None


def main(seconds=60, seed=0):
    warnings.simplefilter("error")
    rng, deadline = random.Random(seed), time.monotonic() + seconds
    file_count = failure_count = 0
    with tempfile.TemporaryDirectory() as directory:
        while time.monotonic() < deadline:
            file_count += 1
            if failure := run_trial(rng, Path(directory, "table")):
                failure_count += 1
                print(failure, flush=True)
    print(f"{failure_count} failures in {file_count} files")
    return int(failure_count > 0)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
