"""The textbook level: layers that apply a rule exactly as it is specified."""

from hebbkit.layer.layer import Layer
from hebbkit.layer.pseudoinverse import pseudoinverse
from hebbkit.layer.stability import max_learning_rate

__all__ = ["Layer", "max_learning_rate", "pseudoinverse"]
