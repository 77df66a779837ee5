"""Associative memory: Hopfield networks and linear associators."""

from hebbkit.memory.coding import find_nearest_patterns
from hebbkit.memory.memory import Memory
from hebbkit.memory.recall import Recall
from hebbkit.memory.steps import RecallTrace

__all__ = ["Memory", "Recall", "RecallTrace", "find_nearest_patterns"]
