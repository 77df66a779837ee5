import csv
import io
import json
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import hebbkit as hk
from hebbkit.tracing.rational import NumberFormat
from hebbkit.tracing.tabulate import format_text_table


def trace_two_steps(names=("a", "b")):
    layer = hk.Layer("widrow_hoff", weights=[1, 0], bias=0, learning_rate=0.5)
    return layer.trace(pd.DataFrame([[1, 2], [0, -1]], columns=list(names)), [2, 1])


def test_text_format():
    assert str(trace_two_steps()).splitlines() == [
        "widrow_hoff rule, linear activation, learning rate 0.5; x = (a, b)",
        "Δw = η·r·x, where r = d − net",
        "",
        "step        x   net  output  target  signal            Δw            w  Δbias  bias",
        "----  -------  ----  ------  ------  ------  ------------  -----------  -----  ----",
        "   0                                                       (  1,    0)            0",
        "   1  (1,  2)     1       1       2       1  (0.5,     1)  (1.5,    1)    0.5   0.5",
        "   2  (0, -1)  -0.5    -0.5       1     1.5  (  0, -0.75)  (1.5, 0.25)   0.75  1.25",
    ]


def test_csv_and_frame_formats():
    assert trace_two_steps().to_csv().splitlines() == [
        "step,epoch,sample,unit,x_a,x_b,rate,net,output,target,signal,"
        "dw_a,dw_b,w_a,w_b,bias_change,bias",
        "1,1,1,1,1.0,2.0,0.5,1.0,1.0,2.0,1.0,0.5,1.0,1.5,1.0,0.5,0.5",
        "2,1,2,1,0.0,-1.0,0.5,-0.5,-0.5,1.0,1.5,0.0,-0.75,1.5,0.25,0.75,1.25",
    ]
    assert trace_two_steps().to_frame()["w_b"].tolist() == [1, 0.25]


def test_json_format():
    last = json.loads(trace_two_steps().to_json())[1]
    assert [last[key] for key in ("net", "output", "signal")] == [[-0.5], [-0.5], [1.5]]
    assert (last["weights"], last["bias"]) == ([[1.5, 0.25]], [1.25])


def test_markdown_latex_and_html_hold_the_same_cells():
    trace = trace_two_steps()
    cells = [
        "2",
        "(0, -1)",
        "-0.5",
        "-0.5",
        "1",
        "1.5",
        "(0, -0.75)",
        "(1.5, 0.25)",
        "0.75",
        "1.25",
    ]
    assert f"| {' | '.join(cells)} |\n" in trace.to_markdown()
    assert " & ".join(f"${cell}$" for cell in cells) + r" \\" in trace.to_latex()
    assert [td.text for td in ElementTree.fromstring(trace.to_html()).iter("td")][-10:] == cells
    assert trace.to_latex().isascii() and trace.to_html().isascii()


def test_each_unit_gets_a_row():
    layer = hk.Layer("winner_take_all", weights=[[1, 0], [0, 1]], learning_rate=0.5)
    frame = layer.trace([[0, 3]]).to_frame()
    assert frame[["unit", "output", "w_x1", "w_x2"]].to_numpy().tolist() == [
        [1, 0, 1, 0],
        [2, 1, 0, 2],
    ]


def test_a_blank_line_separates_the_epochs():
    table = str(hk.Layer("correlation").trace(np.eye(3), [1, 2, 3], epochs=2)).splitlines()[5:]
    assert [line[:4].strip() for line in table] == ["0", "1", "2", "3", "", "4", "5", "6"]


def test_a_run_that_overflows_can_be_written_in_every_format():
    trace = hk.Layer("hebb", weights=[1], learning_rate=1e100).trace([[1]], epochs=5)
    assert json.loads(trace.to_json(), parse_constant=pytest.fail)[-1]["weights"] == [[None]]
    assert r"$(1{\times}10^{100})$" in trace.to_latex()
    for text in trace.to_text(), trace.to_markdown(), trace.to_latex(), trace.to_html():
        assert "diverged at step" in text


def test_repr_truncates_a_large_trace(rng):
    trace = hk.Layer("oja", random_state=0).trace(rng.normal(size=(100, 30)))
    rows = ElementTree.fromstring(trace._repr_html_()).findall(".//tbody/tr")
    assert [row[0].text for row in rows[20:23]] == ["20", "...", "81"]
    assert len(repr(trace).splitlines()) < 50 < len(str(trace).splitlines())


@pytest.mark.parametrize(
    "value, text", [(-0.0, "0"), (1 / 3, "0.3333"), (123456.7, "123457"), (1.5e7, "1.5e+07")]
)
def test_significant_digits(value, text):
    assert NumberFormat(4).format_number(value) == text


def test_floating_point_residue_is_displayed_as_zero():
    trace = hk.Layer("correlation", learning_rate=1).trace([[1]] * 3, [0.3, -0.1, -0.2])
    assert trace.weights[-1, 0, 0] != 0
    assert trace.to_markdown().endswith("| (0) |\n")


def test_names_are_escaped():
    trace = trace_two_steps(["=A1+$B$2", "<b>|\\input{x}\x1b[2J"])
    header = next(csv.reader(io.StringIO(trace.to_csv())))
    assert header[4] == "x_=A1+$B$2" and all(name[0].isalpha() for name in header)
    assert r"=A1+\$B\$2, \textless{}b\textgreater{}\textbar{}\textbackslash{}in" in trace.to_latex()
    assert r"=A1+\$B\$2, \<b\>\|\\input{x}" in trace.to_markdown()
    assert "=A1+$B$2, <b>|" in ElementTree.fromstring(trace.to_html()).find("p").text
    for format_name in "text", "csv", "json", "markdown", "latex", "html":
        assert "\x1b" not in getattr(trace, f"to_{format_name}")()


def test_wide_characters_are_aligned():
    assert format_text_table(["名字", "n"], [["ab", "1"]]).splitlines() == [
        "名字  n",
        "----  -",
        "ab    1",
    ]
