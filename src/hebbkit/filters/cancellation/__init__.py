"""Offline cancellation: alignment, forward-backward filtering and residual suppression."""
