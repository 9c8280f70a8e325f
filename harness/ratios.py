"""Ratios with confidence intervals. The unit of evidence is a process, never a single call."""

from __future__ import annotations

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from scipy.special import stdtrit

ERROR_RATE = 0.05


@dataclass(frozen=True)
class Ratio:
    """B over A, kept as a logarithm."""

    log: float
    variance: float | None  # None: too few processes to tell
    freedom: float = math.inf
    resolution: float = 0.0  # what the instrument cannot see, added to each side

    @classmethod
    def of(cls, a: Sequence[float], b: Sequence[float]) -> Ratio:
        """Welch's estimate, on logarithms."""
        sides = [[math.log(value) for value in side] for side in (a, b)]
        log = statistics.fmean(sides[1]) - statistics.fmean(sides[0])
        if min(len(a), len(b)) < 2:
            return cls(log, None)
        return _summed(log, [(statistics.variance(s) / len(s), len(s) - 1) for s in sides])

    @classmethod
    def geometric_mean(cls, ratios: Sequence[Ratio]) -> Ratio:
        """Over these very instances: its interval covers the noise, not the choice of instances."""
        count, log = len(ratios), statistics.fmean(ratio.log for ratio in ratios)
        parts = [(r.variance / count**2, r.freedom) for r in ratios if r.variance is not None]
        if len(parts) < count:
            return cls(log, None)
        mean = _summed(log, parts)
        return cls(log, mean.variance, mean.freedom, statistics.fmean(r.resolution for r in ratios))

    @property
    def value(self) -> float:
        return math.exp(self.log)

    def interval(self, error_rate: float = ERROR_RATE) -> tuple[float, float] | None:
        if self.variance is None:
            return None
        reach = (
            stdtrit(self.freedom, 1 - error_rate / 2) * math.sqrt(self.variance) + self.resolution
        )
        return math.exp(self.log - min(reach, 99)), math.exp(self.log + min(reach, 99))


def _summed(log: float, parts: Sequence[tuple[float, float]]) -> Ratio:
    """Independent variances with their degrees of freedom, by Welch and Satterthwaite."""
    variance = sum(part for part, _ in parts)
    spread = sum(part**2 / freedom for part, freedom in parts)
    return Ratio(log, variance, variance**2 / spread if spread else math.inf)
