import json
from functools import partial
from pathlib import Path

import pandas as pd
import pytest

GRADE_AND = (
    "grade",
    "perceptron",
    "0,0,0;0,1,0;1,0,0;1,1,1",
    "--bias",
    "0",
    "--learning-rate",
    "1/2",
)
CORRECT_ROWS = "0,0,-0.5\n0,0,-0.5\n0,0,-0.5\n0.5,0.5,0\n"
SUBMISSIONS = {
    "=cmd.csv": b"w1,w2,bias\n" + CORRECT_ROWS.encode(),
    "binary.csv": bytes(range(256)),
    "empty.csv": b"",
    "group/slip.txt": b"0 0 -1\n0 0 -1\n0 0 -1\n1/2 1/2 -1/2\n",
    "report.xlsx": b"not a workbook",
    ".hidden": b"",
}


@pytest.fixture(autouse=True)
def write_submissions(tmp_path):
    for name, content in SUBMISSIONS.items():
        path = tmp_path / "class" / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content)


def test_json_has_an_object_for_each_file(hebbkit):
    result = hebbkit(*GRADE_AND, "class", "absent.csv", "--json")
    grades = {Path(grade["file"]).name: grade for grade in json.loads(result.out)}
    assert result.status == 0 and len(grades) == 6
    keys = "step_count", "correct_steps", "follow_through_steps", "first_error_step", "error"
    assert [grades["=cmd.csv"][key] for key in keys] == [4, 4, 4, None, None]
    assert [grades["slip.txt"][key] for key in keys] == [4, 0, 3, 1, None]
    for name in "binary.csv", "empty.csv", "report.xlsx", "absent.csv":
        assert grades[name]["error"] and grades[name]["correct_steps"] == 0


def test_the_table_has_a_row_for_each_file(hebbkit):
    out = hebbkit(*GRADE_AND, "class").out
    assert "slip.txt 4 0 3 3 Step 1 differs: the bias is -0.5, not -1." in " ".join(out.split())
    assert out.count("Unreadable: ") == 3 and out.endswith("Unreadable files: 3 of 5.\n")


def test_a_tolerance(hebbkit):
    result = hebbkit(*GRADE_AND, "class/group/slip.txt", "--tolerance", "1/2", "--json")
    assert json.loads(result.out)[0]["correct_steps"] == 4


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "json"])
def test_output_formats(hebbkit, suffix):
    assert hebbkit(*GRADE_AND, "class", "-o", f"grades.{suffix}").status == 0
    readers = {
        "csv": pd.read_csv,
        "xlsx": partial(pd.read_excel, engine="openpyxl"),
        "json": pd.read_json,
    }
    assert readers[suffix](f"grades.{suffix}")["credited_steps"].tolist() == [4, 0, 0, 3, 0]


def test_a_file_name_is_not_a_spreadsheet_formula(hebbkit, monkeypatch):
    monkeypatch.chdir("class")
    assert hebbkit(*GRADE_AND, "=cmd.csv", "-o", "-").out.splitlines()[1].startswith("'=cmd.csv,")


@pytest.mark.parametrize(
    "options, message",
    [
        ("-o class/=cmd.csv", "overwrite an input"),
        ("-o grades.pdf", "not supported"),
        ("--tolerance -1", "tolerance"),
        ("--shuffle", "--seed"),
    ],
)
def test_an_error_is_one_line(hebbkit, options, message):
    status, out, err = hebbkit(*GRADE_AND, "class", *options.split())
    assert (status, out, err.count("\n")) == (1, "", 1) and message in err
