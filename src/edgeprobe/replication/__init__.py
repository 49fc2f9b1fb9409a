"""The whole paper from one recipe: its steps, and our figures beside the paper's."""
