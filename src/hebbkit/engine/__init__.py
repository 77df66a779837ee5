"""Runs any rule, one sample at a time. Every step is w ← w + gain·x − shrink·w.

`trainer` runs epochs: `loader` cuts them into chunks, and `dispatch` selects one of the `kernels`
to take the steps, which change a `LayerState` as a `LayerConfig` specifies.
"""
