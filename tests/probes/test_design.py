import pytest
import torch

from edgeprobe.probes import design, matrices, operands


@pytest.fixture(autouse=True, params=[False, True], ids=["mkl", "onednn"])
def on_either_processor(request, monkeypatch):
    if request.param and not torch.backends.mkldnn.is_available():
        pytest.skip("this torch has no oneDNN")
    monkeypatch.setattr(matrices, "_USES_ONEDNN", request.param)
    monkeypatch.setattr(matrices, "_SMALL_PRODUCT", 1)


@pytest.mark.parametrize("chunk", [1, 4, 8192])
def test_products_are_those_of_the_matrix_written_out(monkeypatch, chunk):
    monkeypatch.setattr(operands, "_FEWEST_CELLS", 1)
    monkeypatch.setattr(matrices, "_TALL", 1)
    monkeypatch.setattr(design, "_CHUNK_ROWS", chunk)
    monkeypatch.setattr(design, "_STRIP", 2)
    torch.manual_seed(0)
    values = [torch.randn(9, 3), torch.randn(30, 5), torch.randn(12, 4)]
    flags = (torch.rand(40, 30) < 0.03).float()
    values.insert(2, (flags - flags.mean(0)) * torch.rand(30))
    # Some of the values, the last among them, are in no row.
    index = [torch.randint(used, (20,)) for used in (9, 25, 38, 12)]
    curvature, weights, errors = torch.rand(20), torch.randn(43, 19), torch.randn(20, 19)
    parts = (part[rows] for part, rows in zip(values, index, strict=True))
    matrix = torch.cat([*parts, torch.ones(20, 1)], 1)
    ours = design.Design(values, index)
    assert [isinstance(part, operands.Sparse) for part in ours.operands] == [0, 0, 1, 0]
    hessian = matrix.T * curvature @ matrix
    torch.testing.assert_close(ours.hessian(curvature).tril(), hessian.tril())
    torch.testing.assert_close(ours.logits(weights), matrix @ weights)
    torch.testing.assert_close(ours.gradient(errors), matrix.T @ errors)


@pytest.mark.parametrize("size", [1, 7, 301, 700])
def test_the_inverse_is_made_in_place_from_the_lower_triangle(monkeypatch, size):
    monkeypatch.setattr(matrices, "_LARGE_SQUARE", 7)
    torch.manual_seed(0)
    root = torch.randn(size, size)
    matrix = root @ root.T / size + torch.eye(size)
    given = matrix.tril() + torch.rand(size, size).triu(1)
    assert matrices.invert_(given) is given
    torch.testing.assert_close(given, matrix.inverse())
