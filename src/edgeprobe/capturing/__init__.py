"""Running a model over trajectories, and storing its residuals and attention."""
