"""Solvers: they hold an estimator's weights, and update them from scaled samples."""

from hebbkit.estimators.solvers.base import Batch, Solver, Targets
from hebbkit.estimators.solvers.batch_map import BatchMapSolver
from hebbkit.estimators.solvers.online import OnlineSolver
from hebbkit.estimators.solvers.pseudoinverse import PseudoinverseSolver
from hebbkit.estimators.solvers.sanger import SangerSolver

__all__ = [
    "Batch",
    "BatchMapSolver",
    "OnlineSolver",
    "PseudoinverseSolver",
    "SangerSolver",
    "Solver",
    "Targets",
]
