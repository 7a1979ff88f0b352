"""Attack a model, and keep one outcome per image."""
