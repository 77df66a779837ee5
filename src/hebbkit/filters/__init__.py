"""A causal adaptive filter, and an offline canceller that is built on its algorithms."""

from hebbkit.filters.adaptive import AdaptiveFilter
lazy from hebbkit.filters.cancellation.arrays import CancellationResult, cancel_interference

__all__ = ["AdaptiveFilter", "CancellationResult", "cancel_interference"]
