"""Products and inverses of the solver's large float32 matrices."""

import torch
from torch import Tensor

# On a CPU, torch multiplies and factorises with MKL, which is at its best only on Intel's own.
_USES_ONEDNN = (
    torch.backends.mkldnn.is_available()
    and hasattr(torch.ops.mkldnn, "_linear_pointwise")
    and not torch.cpu.get_capabilities().get("cpu_name", "").startswith("Intel")
)
# Below so many multiplications, oneDNN's set-up costs more than it saves.
_SMALL_PRODUCT = 1 << 21
# oneDNN is several times slower than torch on a second factor whose rows are longer than this.
_WIDE = 2048
# A matrix this small is factorised in one call.
_LEAF = 256


def product(a: Tensor, b: Tensor) -> Tensor:
    """Multiply matrices. On AMD processors, oneDNN is twice as fast as torch's own product."""
    if not (_USES_ONEDNN and a.is_cpu) or a.numel() * b.shape[1] < _SMALL_PRODUCT:
        return a @ b
    # oneDNN copies a first factor that is transposed, so that should be the smaller one.
    if not a.is_contiguous() and a.numel() > 2 * b.numel():
        return product(b.T.contiguous(), a.T).T.contiguous()
    if b.shape[1] > _WIDE and b.is_contiguous():
        return a @ b
    result: Tensor = torch.ops.mkldnn._linear_pointwise(a, b.T, None, "none", [], "")
    return result


def invert_(lower: Tensor) -> Tensor:
    """Invert a positive definite matrix in place, from its lower triangle."""
    if _USES_ONEDNN and lower.is_cpu:
        # Each stage works by halves, so that `product` does nearly all the work.
        return _gram_(_inverse_root_(lower))
    # LAPACK goes by columns, and would copy a matrix that goes by rows.
    upper = lower.T
    torch.linalg.cholesky(upper, upper=True, out=upper)
    torch.cholesky_inverse(upper, upper=True, out=upper)
    return lower


def _inverse_root_(lower: Tensor) -> Tensor:
    """Replace a matrix by the inverse of its Cholesky factor."""
    if len(lower) <= _LEAF:
        identity = torch.eye(len(lower))
        factor = torch.linalg.cholesky(lower)
        return lower.copy_(torch.linalg.solve_triangular(factor, identity, upper=False))
    first, above, below, second = _quarters(lower)
    inverse = _inverse_root_(first).contiguous()
    across = product(below.contiguous(), inverse.T)
    _inverse_root_(second.sub_(product(across, across.T)))
    across = product(across, inverse)
    below.copy_(product(second.contiguous(), across)).neg_()
    above.zero_()
    return lower


def _gram_(root: Tensor) -> Tensor:
    """Replace a lower triangular matrix R by RᵀR."""
    if len(root) <= _LEAF:
        return root.copy_(root.T @ root)
    first, above, below, second = _quarters(root)
    across = below.T.contiguous()
    _gram_(first).add_(product(across, across.T))
    below.copy_(above.copy_(product(across, second.contiguous())).T)
    _gram_(second)
    return root


def _quarters(matrix: Tensor) -> list[Tensor]:
    return [part for half in matrix.tensor_split(2) for part in half.tensor_split(2, dim=1)]
