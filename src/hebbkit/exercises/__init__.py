"""Exercises for teaching: exact and rounded solutions, grading, and generated variants."""

lazy from hebbkit.exercises.exercise import Exercise
lazy from hebbkit.exercises.generation import generate_exercises
lazy from hebbkit.exercises.grading import Grade
lazy from hebbkit.exercises.pseudoinverse import solve_pseudoinverse

__all__ = ["Exercise", "Grade", "generate_exercises", "solve_pseudoinverse"]
