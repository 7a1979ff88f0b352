"""Backbones, input normalisation and weight files."""
