"""Other ways to read the same residuals. Each has `load` and `read`, and imports no edgeprobe."""
