"""Rules whose units compete for each sample, through their activation."""

from hebbkit.rules.rule import rule
from hebbkit.rules.signals import Signals


@rule(formula="r = y, q = y", activation="step")
def instar(s: Signals) -> tuple[float, float]:
    """Move an active unit's weights toward the sample (Grossberg, 1976)."""
    return s.y, s.y


@rule(formula="r = y, q = y", activation="winner")
def winner_take_all(s: Signals) -> tuple[float, float]:
    """Move the winner, and any neighbors, toward the sample (Kohonen, 1982)."""
    return s.y, s.y


@rule(formula="r = y, q = y·net", activation="softmax", rate_power=0.5)
def soft_hebb(s: Signals) -> tuple[float, float]:
    """Compete through a softmax; weights tend to unit length (Moraitis and others, 2022)."""
    return s.y, s.y * s.net


@rule(formula="r = g, q = g·net", activation="ranked", rate_power=0.5)
def krotov_hopfield(s: Signals) -> tuple[float, float]:
    """Attract the top-ranked unit and repel the k-th (Krotov and Hopfield, 2019, with p = 2)."""
    return s.y, s.y * s.net
