"""A significance test for two methods' recall: the paired bootstrap (Efron 1979) over nodes."""

import attrs
import numpy as np

from rpdlc.domain.compute.arrays import Float64Array

_RESAMPLE_COUNT = 2_000
_CONFIDENCE_LEVEL = 0.95
_MIN_DIFFERING_NODES = 6
"""With fewer nonzero differences, even equal signs give p > 0.05 in a two-sided sign test."""


@attrs.frozen
class Comparison:
    """The difference in recall@10 between two methods, on the same nodes.

    Attributes
    ----------
    first, second : str
        The names of the methods.
    difference : float
        The recall@10 of `first` minus that of `second`.
    low, high : float
        The 95% confidence interval of `difference`.
    better : str or None
        The name of the better method, or None if the difference is not significant.
    verdict : str
        The result as a sentence.
    """

    first: str
    second: str
    difference: float
    low: float
    high: float
    better: str | None
    verdict: str


def compare_methods(first: str, second: str, differences: Float64Array, seed: int) -> Comparison:
    """Compare two methods by a paired bootstrap of the mean difference in recall.

    `differences` has, for each node, the recall of method `first` minus that of `second`.

    >>> compare_methods("v2", "v1", np.zeros(50), seed=0).verdict
    'v2 and v1 tie: they found as many links for every node.'
    """
    low, high = _compute_percentile_interval(differences, np.random.default_rng([seed, 4]))
    mean, differing_count = float(differences.mean()), np.count_nonzero(differences)
    is_significant = differing_count >= _MIN_DIFFERING_NODES and (low > 0 or high < 0)

    better = None
    if is_significant and low > 0:
        better = first
        verdict = f"{first} is better than {second}: {_format_difference(mean, low, high)}."
    elif is_significant:
        better = second
        verdict = f"{second} is better than {first}: {_format_difference(-mean, -high, -low)}."
    elif differing_count:
        caveat = "" if low <= 0 <= high else ", from too few nodes"
        verdict = (
            f"This test cannot tell whether {first} is better than {second}: "
            f"{_format_difference(mean, low, high)}{caveat}."
        )
    else:
        verdict = f"{first} and {second} tie: they found as many links for every node."
    return Comparison(first, second, mean, low, high, better, verdict)


def _compute_percentile_interval(
    values: Float64Array, rng: np.random.Generator
) -> tuple[float, float]:
    """Return the percentile bootstrap's confidence interval for the mean of `values`."""
    unique_values, counts = np.unique(values, return_counts=True)
    # Multinomial counts of the unique values are equivalent to resampling, and far faster.
    size = len(values)
    means = rng.multinomial(size, counts / size, _RESAMPLE_COUNT) @ unique_values / size
    low, high = np.quantile(means, [(1 - _CONFIDENCE_LEVEL) / 2, (1 + _CONFIDENCE_LEVEL) / 2])
    return float(low), float(high)


def _format_difference(mean: float, low: float, high: float) -> str:
    """Return a difference in recall and its confidence interval, in percentage points."""
    # Adding 0 turns -0.0 into 0.0.
    interval = " to ".join(f"{100 * bound + 0:+.1f}" for bound in (low, high))
    return f"{100 * mean:+.1f} points of recall@10 ({_CONFIDENCE_LEVEL:.0%} interval {interval})"
