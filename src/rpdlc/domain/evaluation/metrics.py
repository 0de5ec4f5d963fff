"""Ranking metrics of `scores` for boolean `labels`. Tied scores get the same rank."""

import numpy as np

from rpdlc.domain.compute.arrays import BoolArray, Float64Array, Int64Array


def _count_true_and_false_positives(
    labels: BoolArray, scores: Float64Array
) -> tuple[Int64Array, Int64Array]:
    """Return both counts with each distinct score as the threshold, in descending order."""
    order = np.argsort(-scores, kind="stable")
    sorted_scores = scores[order]
    last_tied_rows = np.flatnonzero(np.append(sorted_scores[1:] != sorted_scores[:-1], True))
    true_positives = np.cumsum(labels[order], dtype=np.int64)[last_tied_rows]
    return true_positives, last_tied_rows + 1 - true_positives


def compute_roc_curve(labels: BoolArray, scores: Float64Array) -> tuple[Float64Array, Float64Array]:
    """Return the false positive rates and the true positive rates, from (0, 0) to (1, 1)."""
    true_positives, false_positives = _count_true_and_false_positives(labels, scores)
    return (
        np.append(0, false_positives / false_positives[-1]),
        np.append(0, true_positives / true_positives[-1]),
    )


def compute_auc(labels: BoolArray, scores: Float64Array) -> float:
    """Return ROC AUC: the probability that a positive outscores a negative. A tie counts half.

    >>> compute_auc(np.array([True, False, False]), np.array([1.0, 1.0, 0.0]))
    0.75
    """
    false_positive_rates, true_positive_rates = compute_roc_curve(labels, scores)
    return float(np.trapezoid(true_positive_rates, false_positive_rates))


def compute_average_precision(labels: BoolArray, scores: Float64Array) -> float:
    """Return the mean, over positives, of the precision among pairs that score at least as high."""
    true_positives, false_positives = _count_true_and_false_positives(labels, scores)
    new_positives = np.diff(true_positives, prepend=0)
    precision_sum = np.sum(new_positives * true_positives / (true_positives + false_positives))
    return float(precision_sum / true_positives[-1])


def compute_mrr(labels: BoolArray, scores: Float64Array) -> float:
    """Return the mean reciprocal rank of each positive among all negatives. A tie counts half.

    >>> compute_mrr(np.array([True, False, False]), np.array([1.0, 1.0, 2.0]))
    0.4
    """
    negatives, positives = np.sort(scores[~labels]), scores[labels]
    lower_counts = (
        negatives.searchsorted(positives) + negatives.searchsorted(positives, "right")
    ) / 2
    return float(np.mean(1 / (len(negatives) - lower_counts + 1)))


def compute_hits_at_k(k: int, labels: BoolArray, scores: Float64Array) -> float:
    """Return Hits@k: the fraction of positives that outscore the `k`-th best negative.

    It is 1 if there are fewer than `k` negatives.

    >>> compute_hits_at_k(1, np.array([True, True, False]), np.array([2.0, 1.0, 1.0]))
    0.5
    """
    negatives = np.sort(scores[~labels])
    return 1.0 if len(negatives) < k else float(np.mean(scores[labels] > negatives[-k]))
