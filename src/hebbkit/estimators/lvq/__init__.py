"""Learning vector quantization."""

from hebbkit.estimators.lvq.lvq import LVQ

__all__ = ["LVQ"]
