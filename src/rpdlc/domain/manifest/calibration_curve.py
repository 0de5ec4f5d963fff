"""The stored calibration curve, which maps a logit to an expected precision."""

import attrs
import numpy as np

from rpdlc.domain.compute.arrays import Float64Array, NodeIndices


@attrs.frozen
class Calibration:
    """A non-decreasing, piecewise linear curve through the points (`logits`, `precisions`).

    It is constant above the last point. Below the first, it decays as exp(logit), as the odds do.
    With no points, it returns NaN.
    """

    logits: tuple[float, ...]
    precisions: tuple[float, ...]
    observed: tuple[tuple[float, float], ...] = ()
    """(mean logit, precision) for each bin of the recommendations that the curve was fitted to."""
    of_newcomers: Calibration | None = None
    """The curve for recommendations to a cold-start node, if such nodes were evaluated."""

    def __call__(self, logits: Float64Array) -> Float64Array:
        """Return the expected precision for each of `logits`."""
        knots = self.logits or (0,)
        decay = np.exp(np.minimum(logits - knots[0], 0))
        precisions: Float64Array = np.interp(logits, knots, self.precisions or [np.nan]) * decay
        return precisions

    def select_for_degree(self, degree: int) -> Calibration:
        """Return the curve for a source of this `degree`: the cold-start curve if it is 0."""
        if degree:
            return self
        return self.of_newcomers or Calibration((), ())

    def apply_by_degree(self, logits: Float64Array, degrees: NodeIndices) -> Float64Array:
        """Return each logit's expected precision, by the curve for its source's degree."""
        return np.where(degrees > 0, self(logits), self.select_for_degree(0)(logits))
