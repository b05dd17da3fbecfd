"""Privacy losses, from OpenDP. They are kept as rho (zero-concentrated privacy), in which they add up."""

from functools import cache
from typing import Any


@cache
def opendp() -> Any:
    """Loading it takes a second or more, which only a job with noise should pay."""
    import opendp.prelude as dp

    dp.enable_features("contrib")
    return dp


def gaussian(scale: float) -> Any:
    """The discrete Gaussian mechanism on a vector of integers. Its `map` gives rho from a sensitivity."""
    dp = opendp()
    return dp.m.make_gaussian(dp.vector_domain(dp.atom_domain(T="i64")), dp.l2_distance(T=float), scale)


def epsilon_of(rho: float, delta: float) -> float:
    if rho == 0:
        return 0.0
    dp = opendp()
    mechanism = dp.c.make_fix_delta(dp.c.make_zCDP_to_approxDP(gaussian((2 * rho) ** -0.5)), delta)
    return float(mechanism.map(1.0)[0])


@cache
def rho_of(epsilon: float, delta: float) -> float:
    """The largest rho that is still (epsilon, delta)-private, to about seven digits."""
    low, high = 1e-14, 2 * epsilon + 1
    while high > low * (1 + 1e-7):
        middle = (low * high) ** 0.5
        low, high = (middle, high) if epsilon_of(middle, delta) <= epsilon else (low, middle)
    return low
