"""The formulas of the common-neighbor indices, each written once for arrays and for kernels.

`cn` is |Γ(x) ∩ Γ(y)|, and `degree_x` and `degree_y` are k(x) and k(y). Degrees must be positive:
callers clamp a degree of 0 to 1, where `cn` is 0 anyway.
"""

from typing import Any

import numpy as np

from rpdlc.domain.compute.jit import jitable

PAPER_METRICS = ("jc", "hd", "hp", "si", "lhn")
"""The five indices in the paper's heat maps."""

type Number = Any
"""A float or an array of floats."""


@jitable
def jaccard(cn: Number, degree_x: Number, degree_y: Number) -> Number:
    """Return the Jaccard index, cn / |Γ(x) ∪ Γ(y)| (Jaccard 1901).

    >>> jaccard(1, 2, 3)
    0.25
    """
    return cn / (degree_x + degree_y - cn)


@jitable
def sorensen(cn: Number, degree_x: Number, degree_y: Number) -> Number:
    """Return the Sørensen index, 2 cn / (k(x) + k(y)) (Sørensen 1948).

    >>> sorensen(1, 2, 3)
    0.4
    """
    return (cn + cn) / (degree_x + degree_y)


@jitable
def salton(cn: Number, degree_x: Number, degree_y: Number) -> Number:
    """Return the cosine of two rows of A, cn / √(k(x) k(y)) (Salton and McGill 1983)."""
    return cn / np.sqrt(degree_x * degree_y)


@jitable
def hub_promoted(cn: Number, degree_x: Number, degree_y: Number) -> Number:
    """Return the hub promoted index, cn / min(k(x), k(y)) (Ravasz et al. 2002)."""
    return cn / np.minimum(degree_x, degree_y)


@jitable
def hub_depressed(cn: Number, degree_x: Number, degree_y: Number) -> Number:
    """Return the hub depressed index, cn / max(k(x), k(y)) (Zhou, Lü and Zhang 2009)."""
    return cn / np.maximum(degree_x, degree_y)


@jitable
def leicht_holme_newman(cn: Number, degree_x: Number, degree_y: Number) -> Number:
    """Return the LHN index, cn / (k(x) k(y)) (Leicht, Holme and Newman 2006)."""
    return cn / (degree_x * degree_y)


@jitable
def parameter_dependent(cn: Number, degree_x: Number, degree_y: Number, exponent: float) -> Number:
    """Return cn / (k(x) k(y))^exponent (Zhu et al. 2012).

    This is CN for an `exponent` of 0, Salton for 0.5 and LHN for 1.
    """
    return cn / (degree_x * degree_y) ** exponent


@jitable
def compute_adamic_adar_weight(degree: Number) -> Number:
    """Return 1 / ln(degree), the weight of a common neighbor in AA (Adamic and Adar 2003).

    `degree` is clamped to 2, which is the minimum for a common neighbor.
    """
    return 1 / np.log(np.maximum(degree, 2))


@jitable
def compute_inverse_degree(degree: Number) -> Number:
    """Return 1 / max(degree, 1), a common neighbor's weight in RA (Zhou, Lü and Zhang 2009)."""
    return 1 / np.maximum(degree, 1)
