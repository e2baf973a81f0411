"""The comparisons that other tests rely on can fail."""

import numpy as np
import pytest

from tests.comparing import assert_same, duplicate
from tests.differential.data import data, swapped
from tests.support import agree, sample


def test_a_small_element_does_not_hide_behind_a_large_one():
    assert_same(np.array([1e6, 1e-9 + 1e-22]), np.array([1e6, 1e-9]))
    with pytest.raises(AssertionError, match=r"1 of 2 elements differ. The first, at \[1\]"):
        agree(np.abs, np.array([1e6, 1e-9]), using=lambda a: a + 1e-15)


def test_only_cancellation_allows_more():
    def total(a):
        return np.array([a.sum(), 1.0])

    a = sample(99)
    a[-1] -= a.sum()
    with pytest.raises(AssertionError):
        assert_same(total(a[::-1].copy()) + np.array([1e-15, 0]), total(a))
    agree(total, a, using=lambda a: total(a[::-1].copy()) + np.array([1e-15, 0]))
    with pytest.raises(AssertionError):
        agree(total, a, using=lambda a: total(a) + np.array([1e-10, 0]))


@pytest.mark.parametrize("layout", ["F", "reversed", "misaligned", "packed"])
def test_a_duplicate_keeps_its_bytes_layout_and_identity(layout):
    a = data((3, 4), swapped("float32"), layout, 0)
    copied, holder, row = duplicate((a, {"same": a}, a[1]), {})
    assert_same(copied, a, 0)
    assert (copied.strides, copied.flags.aligned) == (a.strides, a.flags.aligned)
    assert holder["same"] is copied
    assert np.shares_memory(copied, row) and not np.shares_memory(copied, a)
