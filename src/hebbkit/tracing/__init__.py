"""The record of a training run: its step table, worked solution, diagnostics and answer check."""
