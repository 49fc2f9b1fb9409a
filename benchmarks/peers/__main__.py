"""Times one peer: PEER MODEL DTYPE PASSES.json OUT.npy. Loading and a first pass are not timed."""

import json
import sys
import time
from importlib import import_module
from pathlib import Path

import numpy as np
import torch

from peers.hooked import read_all

name, model_name, dtype, given, out = sys.argv[1:]
peer, passes = import_module(f"peers.{name}"), json.loads(Path(given).read_text())
model = peer.load(model_name, dtype)
peer.read(model, passes[0][0][:64], [(0, 0, 1)])
started = time.perf_counter()
vectors = read_all(peer.read, model, passes)
print(json.dumps({"seconds": time.perf_counter() - started, "threads": torch.get_num_threads()}))
np.save(out, vectors)
