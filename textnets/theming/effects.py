"""Regressions that measure a theme's effect while allowing for other things."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import false_discovery_control, norm

from textnets.theming.results import Interval

LEVEL = 0.05


@dataclass(frozen=True)
class Effect:
    value: float
    error: float

    @property
    def interval(self) -> Interval:
        margin = float(norm.ppf(1 - LEVEL / 2)) * self.error
        return self.value - margin, self.value + margin

    @property
    def z(self) -> float:
        return self.value / self.error if self.error else 0


class Regression:
    """Of `y` on themes, after taking the columns of `controls` out of both."""

    def __init__(self, y: np.ndarray, controls: np.ndarray, families: np.ndarray) -> None:
        self.families = np.unique(families, return_inverse=True)[1]
        basis, sizes, _ = np.linalg.svd(controls, full_matrices=False)
        self.basis = basis[:, sizes > 1e-9 * sizes[0]]
        self.y = self.residual(y)

    def residual(self, x: np.ndarray) -> np.ndarray:
        return x - self.basis @ (self.basis.T @ x.astype(float))

    def _squared_family_sums(self, weights: np.ndarray) -> np.ndarray:
        return np.array([(np.bincount(self.families, row) ** 2).sum() for row in weights])

    def together(self, has_theme: np.ndarray) -> list[Effect]:
        """Returns each column's effect, with an error in which a family counts once.

        The error is the largest of three, because the one from each family's own residuals is
        nearly zero for a rare theme whose few texts all have five stars.
        """
        x = self.residual(has_theme)
        inverse = np.linalg.pinv(x, rcond=1e-9) if np.abs(x).max() > 1e-9 else np.zeros(x.T.shape)
        values = inverse @ self.y
        spare_rows = max(len(x) - x.shape[1] - self.basis.shape[1], 1)
        residuals = (self.y - x @ values) * (len(x) / spare_rows) ** 0.5
        variances = np.max(
            [
                self._squared_family_sums(inverse * residuals),
                self._squared_family_sums(inverse) * np.mean(residuals**2),
                (inverse**2).sum(1) * np.mean(residuals**2),
            ],
            axis=0,
        )
        return list(map(Effect, values.tolist(), np.sqrt(variances).tolist()))

    def alone(self, has_theme: np.ndarray) -> Effect:
        return self.together(has_theme[:, None])[0]


def beyond_chance(z_scores: list[float]) -> list[bool]:
    """Benjamini and Hochberg's rule: of those that pass, a share of at most LEVEL is false."""
    chances = 2 * norm.sf(np.abs(z_scores))
    return (false_discovery_control(chances) <= LEVEL).tolist() if z_scores else []
