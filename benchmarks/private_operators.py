"""What each private torch operator gains over the public fallback that stands behind it.

python benchmarks/private_operators.py
"""

import timeit
from unittest.mock import patch

import torch

from edgeprobe.models import kernels
from edgeprobe.probes import matrices


def compare(name, work, fallback):
    fast, result = min(timeit.repeat(work, number=1, repeat=9)), work()
    with fallback:
        slow, expected = min(timeit.repeat(work, number=1, repeat=9)), work()
    torch.testing.assert_close(result, expected, atol=1e-3, rtol=1e-3)
    print(f"{name}: {fast * 1e3:.0f} ms, against {slow * 1e3:.0f} ms ({slow / fast:.2f} times)")


query, (key, value) = torch.randn(1, 16, 512, 64), torch.randn(2, 1, 4, 6000, 64)
compare(
    "Attention of 512 tokens to 6,000, in float32",
    lambda: kernels.attend(query, key, value, None),
    patch.object(kernels, "_CPU_FLASH", None),
)
a, b = torch.randn(2048, 2048), torch.randn(2048, 512)
with patch.object(matrices, "_USES_ONEDNN", True):
    compare(
        "The solver's product, 2,048 × 2,048 × 512",
        lambda: matrices.product(a, b),
        patch.object(matrices, "_USES_ONEDNN", False),
    )
