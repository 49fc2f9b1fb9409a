"""The entry point through which Inspect Scout finds `edgeprobe/who_asked`."""

from importlib import import_module
from importlib.util import find_spec

# Inspect loads this for every eval too, where Scout need not be installed.
if find_spec("inspect_scout"):
    import_module("edgeprobe.scout.scanner")
