"""Benchmarks of hebbkit's public interface against baselines.

A suite is any module of this package that defines `create_benchmarks()`, a generator of
`Comparison` and `Measurement` objects. The module's docstring is the suite's title. Each benchmark
runs before the generator resumes, so it may close over loop variables and temporary files.
"""
