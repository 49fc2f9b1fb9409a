"""The commands as functions, whose keyword arguments are the commands' flags (docs/usage.md).

Those that `edgeprobe` itself exports are public.
"""
