"""Which earlier text a call drew on, and who asked for it."""
