"""Inference of the separator, the header and the extent of a table in text or on a sheet."""
