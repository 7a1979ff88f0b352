"""Data sets: one reader per source format, one prepared format, and the splits that serve batches from it."""
