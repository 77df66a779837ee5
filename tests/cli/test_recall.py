import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

DATA = Path(__file__).parents[2] / "examples" / "data"
LETTERS = DATA / "letters.csv", DATA / "damaged_letters.csv"


@pytest.fixture
def run_recall(hebbkit):
    """Run the command on files with the given text, or with the text of the given paths."""

    def run_command(patterns, cues, *options):
        for name, source in ("p.csv", patterns), ("c.csv", cues):
            Path(name).write_text(source if isinstance(source, str) else source.read_text())
        return hebbkit("recall", "p.csv", "c.csv", *options)

    return run_command


def test_corrupted_letters_are_restored_written_and_plotted(run_recall):
    status, out, _ = run_recall(*LETTERS, "-o", "out.csv", "--plot", "out.png", "--shape", "7x5")
    letters = pd.read_csv(LETTERS[0], index_col="letter")
    assert status == 0
    assert pd.read_csv("out.csv").equals(letters.loc[list("AKSZE")].reset_index(drop=True))
    assert "Cue 1: pattern A, 4 cells changed, energy -14.5" in out
    assert "5 of 5 cues ended at a stored pattern." in out
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")


def test_standard_output_holds_only_the_table(run_recall):
    status, out, err = run_recall("1,1,1,-1,-1,-1\n1,-1,1,-1,1,-1\n", "1,1,?,?,-1,-1\n")
    assert (status, out) == (0, "cell1,cell2,cell3,cell4,cell5,cell6\n1,1,1,-1,-1,-1\n")
    assert "Cue 1: pattern 1, 2 cells changed" in err


def test_json_has_an_object_for_each_cue(run_recall):
    _, out, _ = run_recall("7,1,0\n", "7,1,1\n7,1,0\n", "--label", "1", "--synchronous", "--json")
    cycling, converged = json.loads(out)
    assert (cycling["settled"], cycling["distance"]) == (False, 1)
    assert converged == {
        "nearest": "7",
        "distance": 0,
        "changed": 0,
        "energy": pytest.approx(-0.5),
        "settled": True,
        "result": [1, 0],
    }


def test_columns_are_matched_by_name(run_recall):
    _, out, _ = run_recall(
        "a,b,c,d\nTRUE,TRUE,FALSE,FALSE\n", "note,D,c,b,a\nx,0,0,1,?\n", "--header"
    )
    assert out == "a,b,c,d\n1,1,0,0\n"


def test_images_are_read_from_arrays(rng, hebbkit):
    images = rng.random((2, 4, 4)) < 0.5
    np.save("images.npy", images)
    report = json.loads(hebbkit("recall", "images.npy", "images.npy", "--json").out)
    results = [cue["result"] for cue in report]
    assert results == images.reshape(2, 16).tolist()


def test_a_pattern_without_a_label_is_named_by_its_number(run_recall):
    patterns = "name,a,b,c,d\nfirst,1,1,0,0\n,1,0,1,0\n"
    report = json.loads(run_recall(patterns, patterns, "--json").out)
    assert [cue["nearest"] for cue in report] == ["first", "2"]


def test_unstable_patterns_are_reported(run_recall):
    assert "Warning: 3 of 6 patterns are not stable" in run_recall(*LETTERS, "--rule", "hebb")[2]


@pytest.mark.parametrize(
    ("patterns", "cues", "options", "message"),
    [
        ("1,0,1\n", "1,0\n", [], "the patterns have 3 cells, but the cues have 2"),
        ("a,b\n1,0\n", "a,z\n1,0\n", [], "c.csv: there is no column 'b'"),
        ("1,0,1\n1,?,0\n", "1,0,1\n", [], "p.csv: line 2, column 2: only cues may have missing"),
        ("1,0,3\n", "1,0,1\n", [], "threshold"),
        ("1,0,1\n", "1,0,1\n", ["--shape", "2x2"], "with 3 cells"),
        ("1,0,1\n", "1,0,1\n", ["--rule", "oja"], "unknown rule"),
        ("1,0,1\n", "1,0,1\n", ["-o", "c.csv"], "overwrite an input"),
        ("1,0,1\n", "1,0,1\n", ["--plot", "a.txt"], "a.txt"),
        ("1,0,1\n", "1,0,1\n", ["-o", "a.json"], "a.json"),
        ("1,0,1\n", "1,0,1\n", ["-o", "-", "--json"], "cannot share standard output"),
    ],
)
def test_invalid_input_gives_a_one_line_error(run_recall, patterns, cues, options, message):
    status, out, err = run_recall(patterns, cues, *options)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert message in err


def test_step_tables_of_inline_cues_in_a_given_order(hebbkit):
    arguments = "recall", "-1,-1,1", "-1,1,1;?,-1,1", "--rule", "hebb", "--order", "3,2,1"
    assert hebbkit(*arguments).out.splitlines()[1:] == ["-1,-1,1"] * 2
    text = " ".join(hebbkit(*arguments, "--steps").out.split())
    assert "1 3 0 (-1, 1, 1) 0.3333 2 2 -0.6667 (-1, -1, 1) -1" in text
    assert text.count("W =") == 1 and "Cue 2" in text
    assert hebbkit(*arguments, "--steps", "-o", "steps.tex").status == 0
    assert r"\begin{tabular}" in Path("steps.tex").read_text()
    assert "(option --order)" in hebbkit(*arguments[:-1], "0,1,2").err
