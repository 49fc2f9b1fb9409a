import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention

from edgeprobe.models.kernels import attend, by_matrix_products


def states(length, total, value_width=8):
    torch.manual_seed(0)
    return (
        torch.randn(1, 6, length, 8),
        torch.randn(1, 2, total, 8),
        torch.randn(1, 2, total, value_width),
    )


def plain(query, key, value, scale):
    length, total = query.shape[2], key.shape[2]
    mask = torch.ones(length, total, dtype=torch.bool).tril(total - length)
    exact = (part.double() for part in (query, key, value))
    return (
        scaled_dot_product_attention(*exact, mask, scale=scale, enable_gqa=True)
        .transpose(1, 2)
        .float()
    )


@pytest.mark.parametrize(
    "shape", [(1, 40), (30, 30), (170, 170), (301, 340), (301, 9000), (20, 50, 6), (20, 600, 6)]
)
def test_every_kernel_matches_masked_attention(shape):
    given = states(*shape)
    expected = plain(*given, 0.9)
    torch.testing.assert_close(attend(*given, 0.9), expected)
    torch.testing.assert_close(by_matrix_products(*(part[0] for part in given), 0.9), expected[0])


@pytest.mark.parametrize("total", [200, 700], ids=["short prefix", "long prefix"])
@pytest.mark.parametrize("shift", [-30, 30])
def test_scores_too_large_for_bfloat16_go_to_the_flash_kernel(shift, total):
    query, key, value = states(40, total)
    query[..., 0], key[..., 0] = 10, shift
    given = [part.bfloat16() for part in (query, key, value)]
    assert by_matrix_products(*(part[0] for part in given), 1) is None
    torch.testing.assert_close(attend(*given, 1).float(), plain(*given, 1), atol=0.03, rtol=0)
