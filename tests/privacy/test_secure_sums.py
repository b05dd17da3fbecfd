import math
from fractions import Fraction

import numpy as np
import pytest
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from fedsc.errors import FedSCError
from fedsc.privacy.secure_sums import COUNT, EXACT, REAL, Layout, Overflow, masked

LAYOUT = Layout({"counts": (COUNT, (3,)), "reals": (REAL, (3,)), "exact": (EXACT, (3,))})


def uploads(values, contexts=None):
    keys = [X25519PrivateKey.from_private_bytes(bytes([8 * site + 8]) * 32) for site in range(len(values))]
    for site, (own, key) in enumerate(zip(values, keys, strict=True)):
        terms = {"counts": own % 1000 // 1, "reals": own, "exact": np.array([Fraction(v) ** 2 for v in own])}
        others = [other.public_key().public_bytes_raw() for other in keys if other is not key]
        yield masked(
            LAYOUT, LAYOUT.encode(terms, len(keys)), key, others, contexts[site] if contexts else b""
        )


@given(arrays(float, st.tuples(st.integers(1, 6), st.just(3)), elements=st.floats(-1e27, 1e27)))
def test_the_total_is_the_sum(values):
    total = LAYOUT.total(uploads(values))
    assert total["counts"].tolist() == (values % 1000 // 1).sum(axis=0).tolist()
    assert total["reals"].tolist() == pytest.approx(list(map(math.fsum, values.T)), rel=1e-15, abs=1e-18)
    for found, column in zip(total["exact"], values.T, strict=True):
        assert abs(found - sum(Fraction(value) ** 2 for value in column)) < 2**-250


def test_nothing_is_read_with_an_upload_missing_or_made_for_other_terms():
    values = np.ones((3, 3))
    for faulty in (list(uploads(values))[1:], uploads(values, [b"a", b"a", b"b"])):
        with pytest.raises(FedSCError, match="do not cancel"):
            LAYOUT.total(faulty)


@pytest.mark.parametrize("n_sites", [1, 3, 4, 1000])
@pytest.mark.parametrize("sign", [1, -1])
def test_the_largest_values_that_pass_do_not_wrap(n_sites, sign):
    layout, largest = Layout({"x": (COUNT, (1,))}), 2 ** (31 - n_sites.bit_length()) - 1
    plain = layout.encode({"x": np.array([sign * largest])}, n_sites)
    assert layout.total([plain] * n_sites)["x"] == sign * largest * n_sites
    for value in (sign * (largest + 1), np.nan, np.inf):
        with pytest.raises(Overflow):
            layout.encode({"x": np.array([value])}, n_sites)
