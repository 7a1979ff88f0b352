"""Training methods, one file per family. A method owns its settings, its step and its saved state."""
