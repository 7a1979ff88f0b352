"""What every method is written with."""
