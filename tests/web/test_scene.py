import base64
import json
import re

import numpy as np
import pytest

import hebbkit as hk
from hebbkit.plot.charts.curves import create_curve_chart
from hebbkit.web import save_trace_page
from hebbkit.web.scene import encode_chart


def decode_vertices(chart):
    array = chart["marks"][0]["vertices"]
    return np.frombuffer(base64.b64decode(array["data"]), "<f8").reshape(array["shape"])


def export_page_data(trace, tmp_path):
    save_trace_page(trace, tmp_path / "run.html")
    text = (tmp_path / "run.html").read_text("utf-8")
    return json.loads(re.search(r'id="page-data">(.*?)</script>', text)[1])


def test_downsampling_keeps_the_spikes_and_ends_of_a_long_curve():
    values = np.zeros(100_003)
    values[[777, 54_321]] = 5, -3
    chart = encode_chart(create_curve_chart("", "", "", np.arange(len(values)), {"": values}))
    vertices = decode_vertices(chart).tolist()
    assert len(vertices) <= 1002
    assert all(vertex in vertices for vertex in ([0, 0], [777, 5], [54_321, -3], [100_002, 0]))


def test_symlog_ticks_are_at_the_positions_of_their_values():
    values = np.array([1, -1e10, 1e40])
    chart = encode_chart(create_curve_chart("", "", "", np.arange(3), {"": values}))
    positions = {label: position for position, label in chart["y_ticks"]}
    assert decode_vertices(chart)[1:, 1].tolist() == [positions["−10¹⁰"], positions["10⁴⁰"]]


@pytest.mark.parametrize("options", [{}, {"every": 3}, {"batch_size": 2}, {"shuffle": True}])
def test_the_table_of_a_page_is_that_of_the_trace(rng, tmp_path, options):
    X, targets = rng.normal(size=(6, 3)), rng.random((6, 2))
    trace = hk.Layer("delta", bias=0, random_state=0).trace(X, targets, epochs=2, **options)
    table = export_page_data(trace, tmp_path)["scene"]["table"]
    assert table["rows"] == trace.to_table().format_rows()


@pytest.mark.filterwarnings("error")
def test_a_long_or_overflowing_trace_is_subsampled(tmp_path):
    layer = hk.Layer("hebb", weights=[1, 1], learning_rate=1)
    data = export_page_data(layer.trace([[1, 2], [2, 1]], epochs=400), tmp_path)
    steps, notes = data["scene"]["steps"], data["scene"]["notes"]
    assert (len(steps), steps[0], steps[-1], len(data["explanations"])) == (500, 0, 800, 500)
    assert "diverged" in notes[0] and "500 evenly spaced steps of 800" in notes[1]
