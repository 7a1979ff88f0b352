"""Validated settings, recipes and run ids."""
