"""What is drawn of a trace, independent of the backend.

`plot.rendering` draws one frame of a `Chart` with Matplotlib, and `hebbkit.web` animates it.
"""
