import json
import shlex
from pathlib import Path

import pytest


def read_tree(directory):
    files = Path(directory).glob("*/0*")
    return {path.relative_to(directory): path.read_bytes() for path in files}


@pytest.mark.parametrize(
    "arguments",
    [
        "perceptron --activation sign --epochs 2",
        "delta --n-inputs 3",
        "winner_take_all",
        "outstar --format latex",
    ],
)
def test_each_key_earns_full_marks_under_its_own_command(hebbkit, arguments):
    assert (
        hebbkit("exercise", *arguments.split(), "--count", 2, "--seed", 0, "-o", "my set").status
        == 0
    )
    commands = Path("my set/keys/commands.txt").read_text().splitlines()[1:]
    assert len(commands) == 2 and len(read_tree("my set")) == 10
    for number, command in enumerate(commands, 1):
        other_files = f"my set/keys/0{3 - number}.csv", f"my set/questions/0{number}-answers.csv"
        own, other, blank = json.loads(
            hebbkit(*shlex.split(command)[1:], *other_files, "--json").out
        )
        assert own["correct_steps"] == own["step_count"] > other["correct_steps"]
        assert "no answers" in blank["error"]


def test_a_seed_reproduces_the_variants(hebbkit):
    for directory, seed in ("a", 1), ("b", 1), ("c", 2):
        hebbkit("exercise", "hebb", "--count", 2, "--seed", seed, "-o", directory)
    assert read_tree("a") == read_tree("b") != read_tree("c")
    assert "w = (" in Path("a/questions/01.md").read_text("utf-8")
    assert "Step 4" in Path("a/keys/01.md").read_text("utf-8")


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("hebb --count 1 -o .", "already exists"),
        ("hebb --count 0 -o new", "count"),
        ("reinforce --count 1 -o new", "rewards"),
        ("pseudoinverse --count 1 -o new", "no steps"),
    ],
)
def test_an_error_writes_nothing(hebbkit, arguments, message):
    Path("notes.txt").touch()
    result = hebbkit("exercise", *arguments.split())
    assert result.status == 1 and message in result.err
    assert list(Path().iterdir()) == [Path("notes.txt")]
