import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.path import Path
from numpy.testing import assert_allclose

import hebbkit as hk
from hebbkit.plot.charts.plane import create_plane_chart
from hebbkit.plot.charts.trajectory import Trajectory

GATE, AND = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1]


def trace_perceptron(**options):
    return hk.Layer("perceptron", bias=0).trace(GATE, AND, epochs=6, **options)


@pytest.mark.parametrize("step, weights, bias", [(None, [2, 1], -3), (5, [1, 1], -1)])
def test_the_boundary_has_zero_net_and_the_positive_side_is_shaded(step, weights, bias):
    ax = hk.plot.boundary(trace_perceptron(), step=step)
    assert_allclose(ax.lines[-1].get_xydata() @ weights + bias, 0, atol=1e-12)
    assert ax.patches[0].get_path().contains_points([[1.2, 1.2], [0, 0]]).tolist() == [1, 0]


def test_the_shaded_region_is_where_the_net_is_positive_in_every_frame(rng):
    X = rng.normal(size=(30, 2)) * [1, 1000] + [5, 0]
    trace = hk.Layer("perceptron", bias=0).trace(X, rng.integers(2, size=30))
    trajectory = Trajectory.from_trace(trace, max_frames=100)
    chart = create_plane_chart(trajectory)
    points = rng.uniform(*chart.limits, size=(200, 2))
    for frame, [[*weights, bias]] in enumerate(trajectory.weights):
        is_shaded = Path(chart.marks[0].get_vertices(frame)).contains_points(points)
        assert (is_shaded == (points @ weights + bias > 0)).all()


def test_widrow_hoff_divides_halfway_between_two_targets():
    layer = hk.Layer("widrow_hoff", bias=0)
    ax = hk.plot.boundary(layer.trace(GATE, AND, epochs=20))
    assert_allclose(layer.predict(ax.lines[-1].get_xydata()), 0.5)


def test_all_samples_are_drawn_when_steps_are_skipped():
    ax = hk.plot.boundary(trace_perceptron(every=4))
    samples = {points.get_label(): points.get_offsets().tolist() for points in ax.collections[:2]}
    assert samples == {"target 0": GATE[:3], "target 1": GATE[3:]}


def test_competing_units_are_drawn_as_paths():
    layer = hk.Layer("winner_take_all", weights=[[1, 0], [0, 1]], learning_rate=0.5)
    ax = hk.plot.boundary(layer.trace([[0, 3]]))
    assert [line.get_xydata().tolist() for line in ax.lines] == [[[1, 0], [1, 0]], [[0, 1], [0, 2]]]


def test_normalized_weights_get_the_unit_circle_and_equal_axes():
    layer = hk.Layer("winner_take_all", weights=[[1, 0], [0, 1]], normalize_weights=True)
    ax = hk.plot.boundary(layer.trace([[30, 0.1], [-20, 0.2]]))
    assert_allclose(np.linalg.norm(ax.lines[0].get_xydata(), axis=1), 1)
    assert ax.get_aspect() == 1


def test_a_map_is_drawn_as_a_mesh_of_grid_neighbors(rng):
    activation = hk.Neighborhood((2, 3), 1)
    trace = hk.Layer("winner_take_all", activation=activation).trace(rng.random((10, 2)))
    [mesh] = hk.plot.boundary(trace).lines
    edges = [[0, 1], [0, 3], [1, 2], [1, 4], [2, 5], [3, 4], [4, 5]]
    assert_allclose(mesh.get_xydata().reshape(-1, 3, 2)[:, :2], trace.weights[-1][edges])


@pytest.mark.parametrize("input_count, bias", [(2, None), (2, 0), (1, 0)])
def test_regression_is_drawn_as_level_sets_of_the_mean_squared_error(rng, input_count, bias):
    X = rng.normal(size=(20, input_count)) + 0.5
    targets = X.sum(axis=1) + 2 + rng.normal(size=20)
    trace = hk.Layer("widrow_hoff", bias=bias).trace(X, targets, epochs=3)
    ax = hk.plot.trace_overview(trace).axes[2]
    assert ax.get_title().startswith("Error surface")

    def compute_errors(points):
        design = X if input_count == 2 else np.column_stack([X, np.ones(20)])
        residuals = targets - points[np.isfinite(points).all(axis=1)] @ design.T
        is_bias_free = input_count == 2 and bias is not None
        return residuals.var(axis=1) if is_bias_free else (residuals**2).mean(axis=1)

    *contours, path = (line.get_xydata() for line in ax.lines)
    levels = [compute_errors(contour) for contour in contours]
    assert all(np.ptp(errors) < 0.01 * errors.mean() for errors in levels)
    assert (np.diff([errors.mean() for errors in levels]) > 0).all()
    exact = hk.pseudoinverse(X, targets, bias=bias is not None)
    expected_minimum = exact.weights[0] if input_count == 2 else [*exact.weights[0], *exact.bias]
    assert_allclose(ax.collections[0].get_offsets()[0], expected_minimum)
    assert_allclose(path[-1, :input_count], trace.weights[-1, 0])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("X", [[[0, 0]] * 3, [[1, 1], [2, 2], [3, 3]]])
def test_a_singular_error_surface_is_drawn(X):
    ax = hk.plot.error_surface(hk.Layer("widrow_hoff").trace(X, [1, 2, 3]))
    ax.figure.canvas.draw()
    assert np.isfinite([ax.get_xlim(), ax.get_ylim()]).all()


def test_an_animation_ends_on_the_final_weights(tmp_path):
    _, ax = hk.plot.new_figure()
    animation = hk.plot.moving_boundary(trace_perceptron(every=12), ax)
    animation.save(tmp_path / "run.gif", writer="pillow")
    assert ax.get_title() == "Boundary after step 24\nw = (2, 1), bias = -3"


def test_a_long_animation_is_subsampled():
    trace = hk.Layer("perceptron", bias=0).trace(GATE, AND, epochs=100)
    animation = hk.plot.moving_boundary(trace)
    pyplot.gcf().canvas.draw()
    frames = list(animation.new_frame_seq())
    assert (len(frames), frames[0], frames[-1]) == (60, 0, 400)


def test_unsupported_traces_and_steps_raise():
    with pytest.raises(hk.InputError, match="no step 25"):
        hk.plot.boundary(trace_perceptron(), step=25)
    with pytest.raises(hk.InputError, match="two inputs, not for 3"):
        hk.plot.boundary(hk.Layer("oja").trace(np.eye(3)))
    with pytest.raises(hk.InputError, match="such as widrow_hoff"):
        hk.plot.error_surface(trace_perceptron())
