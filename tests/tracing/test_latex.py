"""Compile the LaTeX output with the engine that it names, and check that it fits the page."""

import os
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import hebbkit as hk
from hebbkit.exercises import Exercise, generate_exercises, solve_pseudoinverse
from hebbkit.exercises.generation import create_question

GATE_INPUTS, AND_TARGETS = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1]


@pytest.fixture
def compile_latex(tmp_path):
    """Return a function that compiles a source, rejects overfull boxes, and returns the text."""
    if missing := [
        name for name in ("pdflatex", "lualatex", "pdftotext") if not shutil.which(name)
    ]:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"not installed: {missing}")

    def compile_source(source, wrapper=None):
        engine = re.match(r"% !TeX program = (\w+)\n", source)[1]
        (tmp_path / "steps.tex").write_text(source, "utf-8")
        (tmp_path / "main.tex").write_text(wrapper or source, "utf-8")
        command = [engine, "-interaction=nonstopmode", "-halt-on-error", "main.tex"]
        process = subprocess.run(command, cwd=tmp_path, capture_output=True)
        log = (tmp_path / "main.log").read_text("utf-8", "replace")
        assert process.returncode == 0, log[-2000:]
        assert re.findall("(?:Overfull|Missing character).*", log) == []
        command = ["pdftotext", "-layout", "main.pdf", "-"]
        return subprocess.check_output(command, cwd=tmp_path, encoding="utf-8")

    return compile_source


def test_every_step_of_a_long_trace_is_on_a_page(compile_latex):
    layer = hk.Layer("perceptron", weights=[-0.2, 0.6], bias=0.3, learning_rate=0.5)
    source = layer.trace(GATE_INPUTS, AND_TARGETS, epochs=25).to_latex()
    assert source.startswith("% !TeX program = pdflatex") and source.isascii()
    steps = re.findall(r"^\s*(\d+) +\d+ +\(", compile_latex(source), re.MULTILINE)
    assert steps == [str(step) for step in range(1, 101)]


@pytest.mark.parametrize("n_inputs, digits, scale", [(4, 4, 1), (60, 4, 1e-5), (3, 17, 1e30)])
def test_a_wide_trace_fits_the_page(compile_latex, rng, n_inputs, digits, scale):
    layer = hk.Layer("sanger", 2, bias=0, normalize_weights=True, random_state=0)
    trace = layer.trace(scale * rng.normal(size=(3, n_inputs)), epochs=2)
    assert "bias" in compile_latex(trace.to_latex(digits))
    assert "Step 6" in compile_latex(trace.explain(digits).to_latex())


def test_fractions_and_matrices_fit_the_page(compile_latex, rng):
    layer = hk.Layer("oja", weights=[1 / 3, -1 / 7], learning_rate=1 / 3)
    trace = Exercise(layer, [[1, 2], [-1, 1]], epochs=2, fractions=True).solution
    X = rng.integers(-3, 4, (30, 12))
    documents = [
        trace.to_document(),
        trace.explain(),
        solve_pseudoinverse(X[:3, :4], [1, -1, 1], fractions=True).to_document(),
        solve_pseudoinverse(X[:8], X[:8, 0], fractions=True).to_document(),
        solve_pseudoinverse(X, X[:, 0]).to_document(),
        create_question(generate_exercises("sanger", 1, random_state=0)[0], "Exercise 1"),
    ]
    blocks = [block for document in documents for block in document.blocks]
    assert "Exercise 1" in compile_latex(type(documents[0])(blocks).to_latex())


def test_the_file_can_be_input_into_a_document(compile_latex):
    trace = hk.Layer("hebb", weights=[1], learning_rate=1e100).trace([[1]], epochs=5)
    body = r"\input{steps} Between \input{steps} After"
    wrapper = rf"\documentclass[12pt]{{article}}\begin{{document}}{body}\end{{document}}"
    text = compile_latex(trace.to_latex(), wrapper)
    assert text.count("diverged") == 2 and "After" in text


@pytest.mark.parametrize(
    "names, engine",
    [
        (["身高", "ύψος", "вес"], "lualatex"),
        (["α", "âge", r"a_b&{$#%^~\input{x}", "long" * 40], "pdflatex"),
    ],
)
def test_names_are_typeset_as_text(compile_latex, names, engine):
    trace = hk.Layer("hebb", random_state=0).trace(pd.DataFrame(np.eye(len(names)), columns=names))
    assert trace.to_latex().startswith(f"% !TeX program = {engine}")
    text = compile_latex(trace.to_latex()).replace(" ", "")
    assert all(name in text for name in (names if engine == "lualatex" else ["α", r"\input{x}"]))
