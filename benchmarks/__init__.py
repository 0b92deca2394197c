"""Measurements of speed, memory and accuracy. Run each module with `python -m` from the repository."""
