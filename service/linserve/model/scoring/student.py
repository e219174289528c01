"""Student's t quantile from the standard library, so that serving intervals does not import SciPy."""

import math
from functools import lru_cache
from statistics import NormalDist

# From here on the expansion is the more accurate way: the tail's log-gammas start to cancel.
EXPANSION_FROM = 3000


@lru_cache(maxsize=256)
def t_critical(level: float, degrees: int) -> float:
    """The t with P(|T| <= t) = level, for 0 < level < 1 and at least one degree of freedom."""
    outside = 1 - level
    t = _expansion(-NormalDist().inv_cdf(outside / 2), degrees)
    if degrees >= EXPANSION_FROM or t <= 0:
        return abs(t)
    # Newton's method on log P(|T| > t) against log t, which is concave, and straight in the far tail.
    for _ in range(50):
        tail, slope = _tail(t, degrees)
        step = math.log(tail / outside) * tail / slope
        t *= math.exp(step)
        if abs(step) < 1e-9:
            break
    return t


def _expansion(z: float, degrees: int) -> float:
    """The t that matches the normal quantile z, in powers of 1/degrees (Abramowitz and Stegun 26.7.5)."""
    s = z * z
    terms = (
        1,
        (s + 1) / 4,
        ((5 * s + 16) * s + 3) / 96,
        (((3 * s + 19) * s + 17) * s - 15) / 384,
        ((((79 * s + 776) * s + 1482) * s - 1920) * s - 945) / 92160,
    )
    return z * sum(term * float(degrees) ** -power for power, term in enumerate(terms))


def _tail(t: float, degrees: int) -> tuple[float, float]:
    """P(|T| > t), which is the incomplete beta I_x(degrees/2, 1/2), and how fast it falls with log t."""
    a, ratio = degrees / 2, t * t / degrees
    x, rest = 1 / (1 + ratio), ratio / (1 + ratio)
    log_beta = math.lgamma(a) + math.lgamma(0.5) - math.lgamma(a + 0.5)
    front = math.exp(-a * math.log1p(ratio) - log_beta) * math.sqrt(rest)
    if x < (a + 1) / (a + 2.5):
        return front * _beta_fraction(a, 0.5, x) / a, 2 * front
    return 1 - 2 * front * _beta_fraction(0.5, a, rest), 2 * front


def _beta_fraction(a: float, b: float, x: float) -> float:
    """The incomplete beta's continued fraction (Abramowitz and Stegun 26.5.8), by Lentz's method."""
    value, upper, lower = 1.0, 1.0, 0.0
    for n in range(1, 2000):
        m = n // 2
        numerator = -(a + m) * (a + b + m) if n % 2 else m * (b - m)
        d = numerator * x / ((a + n - 1) * (a + n))
        upper, lower = 1 + d / upper, 1 / (1 + d * lower)
        value *= upper * lower
        if n % 2 and abs(upper * lower - 1) < 1e-15:
            break
    return 1 / value
