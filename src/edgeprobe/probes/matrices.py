"""Products and inverses of the solver's large float32 matrices."""

import torch
from scipy.linalg import lapack
from torch import Tensor
from torch.nn.functional import pad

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
# It is fastest where their length is a multiple of the first of these, but not of the second.
COLUMN_STEP, _SLOW_STEP = 16, 128
# A first factor with so many rows repays padding the second.
_TALL = 256
# A matrix of more cells than this is not worth the memory of a transposed copy.
_MOST_COPIED = 1 << 27
# SciPy's threads contend with torch's for a moment, which only a matrix this large repays.
_LARGE_SQUARE = 1024


def product(a: Tensor, b: Tensor) -> Tensor:
    """Multiply matrices. On AMD processors, oneDNN is up to twice as fast as torch."""
    if not (_USES_ONEDNN and a.is_cpu) or a.numel() * b.shape[1] < _SMALL_PRODUCT:
        return a @ b
    # oneDNN copies a first factor that is transposed, so that should be the smaller one.
    if not a.is_contiguous() and a.numel() > 2 * b.numel():
        return product(b.T.contiguous(), a.T).T.contiguous()
    columns = b.shape[1]
    if columns > _WIDE and b.is_contiguous():
        return a @ b
    if len(a) >= _TALL and COLUMN_STEP <= columns <= _WIDE:
        extra = -columns % COLUMN_STEP
        extra += 0 if (columns + extra) % _SLOW_STEP else COLUMN_STEP
        b = pad(b, (0, extra)) if extra else b
    result: Tensor = torch.ops.mkldnn._linear_pointwise(a, b.T, None, "none", [], "")
    # oneDNN is far slower on a factor with gaps between its rows.
    return result[:, :columns].contiguous()


def transposed(matrix: Tensor) -> Tensor:
    """Return the transpose, laid out to be the first factor of many products."""
    is_copied = _USES_ONEDNN and matrix.is_cpu and matrix.numel() <= _MOST_COPIED
    return matrix.T.contiguous() if is_copied else matrix.T


def gram(rows: Tensor) -> Tensor:
    """Return the rows' products with each other. NumPy computes only half of them."""
    return torch.from_numpy(rows.numpy() @ rows.numpy().T) if rows.is_cpu else rows @ rows.T


def invert_(lower: Tensor) -> Tensor:
    """Invert a positive definite matrix in place, from its lower triangle."""
    # LAPACK goes by columns, and would copy a matrix that goes by rows.
    upper = lower.T
    if not lower.is_cpu or len(lower) < _LARGE_SQUARE:
        torch.linalg.cholesky(upper, upper=True, out=upper)
        torch.cholesky_inverse(upper, upper=True, out=upper)
        return lower
    factor, failed = lapack.spotrf(upper.numpy(), overwrite_a=True, clean=False)
    if failed or lapack.spotri(factor, overwrite_c=True)[1]:
        raise ArithmeticError("The matrix is not positive definite.")
    _mirror_(lower)
    return lower


def _mirror_(lower: Tensor) -> None:
    """Copy the lower triangle to the upper, in strips, so that the matrix is never held twice."""
    for start in range(0, len(lower), _TALL):
        stop = start + _TALL
        corner = lower[start:stop, start:stop]
        corner.copy_(corner.tril() + corner.tril(-1).T)
        lower[start:stop, stop:] = lower[stop:, start:stop].T
