import pytest
import torch

from edgeprobe.probes import design, matrices


@pytest.fixture(autouse=True, params=[False, True], ids=["mkl", "onednn"])
def on_either_processor(request, monkeypatch):
    if request.param and not torch.backends.mkldnn.is_available():
        pytest.skip("this torch has no oneDNN")
    monkeypatch.setattr(matrices, "_USES_ONEDNN", request.param)
    monkeypatch.setattr(matrices, "_SMALL_PRODUCT", 1)


@pytest.mark.parametrize("chunk", [1, 4, 8192])
def test_the_hessian_is_that_of_the_matrix_written_out(monkeypatch, chunk):
    monkeypatch.setattr(design, "_CHUNK_ROWS", chunk)
    monkeypatch.setattr(design, "_STRIP", 2)
    torch.manual_seed(0)
    values = [torch.randn(9, 3), torch.randn(30, 5), torch.randn(12, 4)]
    # Some of the values, the last among them, are in no row.
    index = [torch.randint(9, (20,)), torch.randint(25, (20,)), torch.randint(12, (20,))]
    curvature = torch.rand(20)
    parts = (part[rows] for part, rows in zip(values, index, strict=True))
    matrix = torch.cat([*parts, torch.ones(20, 1)], 1)
    found = design.Design(values, index).hessian(curvature)
    torch.testing.assert_close(found.tril(), (matrix.T * curvature @ matrix).tril())


@pytest.mark.parametrize("size", [1, 7, 301, 700])
def test_the_inverse_is_made_in_place_from_the_lower_triangle(size):
    torch.manual_seed(0)
    root = torch.randn(size, size)
    matrix = root @ root.T / size + torch.eye(size)
    given = matrix.tril() + torch.rand(size, size).triu(1)
    assert matrices.invert_(given) is given
    torch.testing.assert_close(given, matrix.inverse())
