"""The range of some values in healthy people, and a new person's z-scores against it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np
from scipy.special import ndtri, stdtr

LEAST_CONTROLS = 10
"""With fewer, only gross loss stands out, and the aggregates come close to being one person's."""
AGE_REACH_YEARS = 10
"""The trend with age is followed this far beyond the controls' ages, and held from there on."""

_LEAST_AGE_SPAN_YEARS = 10
_MOST_SHARE_OF_ONE_AGE = 0.75
_AGE_ROUNDING_YEARS = 5


@dataclass(frozen=True)
class NormalRange:
    """The sums that a regression of each value on age needs. They hold no single person."""

    count: int
    mean: np.ndarray
    squares: np.ndarray
    """The sum of squared deviations from ``mean``."""
    age_products: np.ndarray
    """The sum of the products of those deviations with the deviations in age."""
    mean_age: float
    age_squares: float
    ages: tuple[int, int] | None
    """The controls' span of ages, rounded outwards. None if age is not allowed for."""

    @classmethod
    def fit(cls, controls: Iterable[np.ndarray], ages: Sequence[float | None]) -> Self:
        """Sum up one array of values for each control, holding only one in memory at a time.

        Age is allowed for if `LEAST_CONTROLS` have one, and are spread over ten years or more. The
        others then count as of the mean age.
        """
        known = [age for age in ages if age is not None]
        mean_age, span = 0.0, None
        if _can_show_trend(np.array(known)):
            step = _AGE_ROUNDING_YEARS
            mean_age = float(np.mean(known))
            span = (step * math.floor(min(known) / step), step * math.ceil(max(known) / step))
        zero = np.zeros(())
        fitted = cls(0, zero, zero, zero, mean_age, 0.0, span)
        for values, age in zip(controls, ages, strict=True):
            fitted = fitted._updated(values, mean_age if age is None else age, weight=1)
        return fitted

    def without(self, values: np.ndarray, age: float | None) -> Self:
        """Return the range of the other controls, given one that was fitted."""
        return self._updated(values, self.mean_age if age is None else age, weight=-1)

    def _updated(self, values: np.ndarray, age: float, weight: int) -> Self:
        """Add or remove one control, by Welford's method."""
        count = self.count + weight
        deviation = values.astype(np.float64) - self.mean
        age_deviation = 0.0 if self.ages is None else age - self.mean_age
        factor = weight * self.count / count
        return replace(
            self,
            count=count,
            mean=self.mean + weight / count * deviation,
            squares=self.squares + factor * deviation**2,
            age_products=self.age_products + factor * age_deviation * deviation,
            mean_age=self.mean_age + weight / count * age_deviation,
            age_squares=self.age_squares + factor * age_deviation**2,
        )

    def age_compared(self, age: float | None) -> float | None:
        """Return the age at which a person is compared, or None if age is not allowed for."""
        if age is None or self.ages is None:
            return None
        youngest, oldest = self.ages
        return min(max(age, youngest - AGE_REACH_YEARS), oldest + AGE_REACH_YEARS)

    def expected(self, age: float | None) -> np.ndarray:
        """Return the mean values of healthy people of this age."""
        age = self.age_compared(age)
        if age is None:
            return self.mean
        return self.mean + (age - self.mean_age) / self.age_squares * self.age_products

    def z(self, values: np.ndarray, age: float | None) -> np.ndarray:
        """Return scores that are standard normal in a new healthy person, however few the controls.

        Each is the normal deviate with the tail probability of Student's t for a new observation.
        It is NaN where the controls do not vary.
        """
        age = self.age_compared(age)
        squares, freedom, leverage = self.squares, self.count - 1, 1 / self.count
        if age is not None:
            squares = squares - self.age_products**2 / self.age_squares
            freedom -= 1
            leverage += (age - self.mean_age) ** 2 / self.age_squares
        variance = np.where(squares > 1e-12, squares, np.nan) * ((1 + leverage) / freedom)
        t = (values - self.expected(age)) / np.sqrt(variance)
        return np.copysign(np.interp(np.abs(t), *_t_to_z_table(freedom)), t)


def _can_show_trend(ages: np.ndarray) -> bool:
    if len(ages) < LEAST_CONTROLS or np.ptp(ages) < _LEAST_AGE_SPAN_YEARS:
        return False
    # A trend that rests on one person is unsound, and would give that person's values away.
    squares = (ages - ages.mean()) ** 2
    return bool(squares.max() <= _MOST_SHARE_OF_ONE_AGE * squares.sum())


@cache
def _t_to_z_table(freedom: int) -> tuple[np.ndarray, np.ndarray]:
    """Return rising t and its z. Looking z up is many times faster than computing it by voxel."""
    t = np.sinh(np.linspace(0, 8, 1024))
    tail = np.maximum(stdtr(freedom, -t), np.finfo(float).tiny)
    return t, -ndtri(tail)
