"""Positive-unlabeled calibration: the expected precision of a recommendation, from its logit."""

import numpy as np

from rpdlc.domain.compute.arrays import BoolArray, Float64Array
from rpdlc.domain.manifest.calibration_curve import Calibration

CALIBRATION_NODE_COUNT = 5_000
"""The most sources whose recommendations the curve is fitted to."""
_KNOT_TAIL_FRACTIONS = np.geomspace(0.9, 0.002, 80)
"""The fraction of the logits above each knot of the curve. Knots are denser toward the top."""
_L2_PENALTY = 0.1
_BIN_QUANTILES = np.array([0.25, 0.5, 0.7, 0.8, 0.9, 0.95, 0.98, 0.993])
"""The edges of the bins of the reliability diagram, `Calibration.observed`."""
_MIN_BIN_SIZE = 20


def fit_calibration(
    logits: Float64Array, is_hit: BoolArray, is_complete: bool = False
) -> Calibration:
    """Fit a curve to recommendations that were made while 10% of the edges were held out.

    `is_hit` says whether each one is a held-out edge. The others are unlabeled and not negative,
    because the full graph lacks some true edges too. Those are distributed like the held-out edges,
    so they cap the hit rate at the label frequency c: 0.5 if the two sets are equally large. As in
    Elkan and Noto (2008), c is estimated from the top hit rate. The unlabeled positives are then
    not counted as misses: a hit rate h gives the precision h / (h + 1 - h / c).

    With `is_complete` every positive is labeled, and the precision is h. That holds in a temporal
    split, where a pair either became an edge in the test period or did not.
    """
    if not len(logits):
        return Calibration((0.0,), (0.0,))
    knots, hit_rates = _fit_hit_rate_curve(logits, is_hit)
    label_frequency = np.clip(1.02 * hit_rates[-1], 0.5, 1)

    def compute_precisions(rates: Float64Array) -> tuple[float, ...]:
        if not is_complete:
            rates = rates / (rates + np.maximum(1 - rates / label_frequency, 0.01))
        return tuple(map(float, rates))

    bin_starts = (len(logits) * _BIN_QUANTILES).astype(int)
    bins = [rows for rows in np.split(np.argsort(logits), bin_starts) if len(rows) >= _MIN_BIN_SIZE]
    bin_logits = [float(logits[rows].mean()) for rows in bins]
    bin_precisions = compute_precisions(np.array([is_hit[rows].mean() for rows in bins]))
    return Calibration(
        logits=tuple(knots.tolist()),
        precisions=compute_precisions(hit_rates),
        observed=tuple(zip(bin_logits, bin_precisions, strict=True)),
    )


def _fit_hit_rate_curve(
    logits: Float64Array, is_hit: BoolArray
) -> tuple[Float64Array, Float64Array]:
    """Return the logit and the hit rate of each knot.

    The fit is a logistic regression on a cubic polynomial of the logit, made monotonic by isotonic
    regression. Its variance is far lower than that of histogram binning.
    """
    from scipy.optimize import isotonic_regression, minimize
    from scipy.special import expit

    knots = np.quantile(logits, 1 - _KNOT_TAIL_FRACTIONS)

    def build_design_matrix(values: Float64Array) -> Float64Array:
        clipped = np.clip(values, knots[0], knots[-1])
        return np.vander((clipped - logits.mean()) / (logits.std() or 1), 4)

    design_matrix = build_design_matrix(logits)

    def compute_loss_and_gradient(weights: Float64Array) -> tuple[float, Float64Array]:
        log_odds = design_matrix @ weights
        log_loss = np.logaddexp(0, log_odds).sum() - log_odds[is_hit].sum()
        gradient = design_matrix.T @ (expit(log_odds) - is_hit) + _L2_PENALTY * weights
        return log_loss + _L2_PENALTY / 2 * weights @ weights, gradient

    # scikit-learn's LogisticRegression would add a second of imports to every training.
    weights = minimize(compute_loss_and_gradient, np.zeros(4), jac=True, method="BFGS").x
    hit_rates = expit(build_design_matrix(knots) @ weights)
    return knots, isotonic_regression(hit_rates, weights=_KNOT_TAIL_FRACTIONS).x
