"""Activations of one unit's net. Each returns y and, where it has one, the slope f′."""

import math

from hebbkit.activations.activation import activation


@activation(is_identity=True)
def linear(net: float) -> tuple[float, float]:
    return net, 1.0


@activation(low=0.0, decision_threshold=0.5)
def relu(net: float) -> tuple[float, float]:
    # The slope at 0 is 1, or the delta rule could never leave weights that start at zero.
    return (net, 1.0) if net >= 0 else (0.0, 0.0)


@activation(low=-1.0, high=1.0, steepest=0.0)
def sign(net: float) -> float:
    return 1.0 if net >= 0 else -1.0


@activation(low=0.0, high=1.0, steepest=0.0)
def step(net: float) -> float:
    return 1.0 if net >= 0 else 0.0


def compute_logistic(net: float) -> float:
    exponential = math.exp(-abs(net))
    return (1.0 if net >= 0 else exponential) / (1 + exponential)


@activation(low=0.0, high=1.0, steepest=0.25)
def sigmoid(net: float) -> tuple[float, float]:
    y = compute_logistic(net)
    return y, y * (1 - y)


@activation(low=-1.0, high=1.0)
def tanh(net: float) -> tuple[float, float]:
    y = math.tanh(net)
    return y, 1 - y * y


@activation(low=-1.0, high=1.0, steepest=0.5)
def bipolar_sigmoid(net: float) -> tuple[float, float]:
    y = math.tanh(net / 2)
    return y, (1 - y * y) / 2


@activation(low=0.0, high=1.0, decision_threshold=0.5)
def ramp(net: float) -> tuple[float, float]:
    return min(max(net, 0.0), 1.0), 1.0 if 0 <= net <= 1 else 0.0


@activation(low=-1.0, high=1.0)
def bipolar_ramp(net: float) -> tuple[float, float]:
    return min(max(net, -1.0), 1.0), 1.0 if abs(net) <= 1 else 0.0
