"""Weights from other people's code, and for it."""
