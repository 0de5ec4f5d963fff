"""The result types of `Model.explain`."""

from collections.abc import Callable
from typing import Any

import attrs


@attrs.frozen
class HeatMap:
    """The network's heat-map input for one orientation of a pair. `values` is [row][column]."""

    source: str
    target: str
    rows: tuple[str, ...]
    columns: tuple[str, ...]
    values: tuple[tuple[float, ...], ...]
    labels: tuple[str, ...]
    """A description of each row, with `{source}` and `{target}` as placeholders for the ids."""
    ranges: tuple[tuple[float, float], ...]
    """The minimum and maximum of each row in training, if the version stores them."""


@attrs.frozen
class Effect:
    """The logit change due to a feature group, relative to its values for random non-links."""

    inputs: str
    logit_change: float
    score_without: float


@attrs.frozen(repr=False)
class Explanation:
    """The evidence for a pair's score. An existing link is explained on the graph without it.

    Attributes
    ----------
    source, target, status : str
    score : float or None
        The result of `Model.score`.
    score_if_missing : float or None
        For a link, its score on the graph without it.
    expected_precision : float or None
        The precision of recommendations with this score, as in `Model.recommend`.
    reason : str
        The most direct evidence, as in `Model.recommend`.
    degrees : (int, int)
        The number of neighbors of each endpoint, not counting negative links.
    mutual_count : int
        The number of mutual neighbors.
    mutual : tuple of str
        Up to 20 mutual neighbors, by ascending degree.
    path : tuple of str
        A shortest path, if the endpoints are connected but have no mutual neighbor.
    paths : tuple of tuple of str
        Up to 8 of the most informative paths between the endpoints.
    one_way : tuple of (str, str)
        In a directed graph, the unreciprocated links among the nodes above.
    indices : dict of str to float
        The values of some classic similarity indices.
    effects : tuple of Effect
        The logit change due to each feature group, the largest first.
    heat_maps : tuple of HeatMap
        One for each orientation of the pair.

    Examples
    --------
    >>> model.explain("Cosette", "Fantine").degrees
    (11, 15)
    """

    source: str
    target: str
    status: str
    score: float | None
    score_if_missing: float | None
    expected_precision: float | None
    reason: str
    degrees: tuple[int, int]
    mutual_count: int
    mutual: tuple[str, ...]
    path: tuple[str, ...]
    paths: tuple[tuple[str, ...], ...]
    one_way: tuple[tuple[str, str], ...]
    indices: dict[str, float]
    effects: tuple[Effect, ...]
    heat_maps: tuple[HeatMap, ...]

    @property
    def sentence(self) -> str:
        """A summary of the explanation in a sentence or two.

        Examples
        --------
        >>> model.explain("Cosette", "Marius").sentence[:37]
        'Cosette and Marius are already linked'
        """
        subject = f"{self.source} and {self.target}"
        if self.status == "same_side":
            return f"{subject} are on the same side, so they cannot be linked."
        if self.score is None:
            return f"{subject} have no score, since one of them has no links."
        if self.status == "linked":
            statement = f"{subject} are already linked"
            if not self.score:
                statement += ", by a negative link"
            if self.score_if_missing is None:
                return f"{statement}, and that is one end's only link."
            statement += f". Without that link they would score {self.score_if_missing:.3g}"
        else:
            statement = f"{subject} score {self.score:.3g}"
        if self.expected_precision is not None:
            percentage = _format_percentage(self.expected_precision)
            statement += f", and {percentage} of such suggestions are right"
        return f"{statement}. The evidence: {self.reason}."

    def with_ids(self, convert: Callable[[str], Any]) -> Explanation:
        """Return a copy in which `convert` is applied to each node id."""

        def convert_ids(ids: Any) -> Any:
            return convert(ids) if isinstance(ids, str) else tuple(map(convert_ids, ids))

        def convert_fields(instance: Any, *names: str) -> Any:
            changes = {name: convert_ids(getattr(instance, name)) for name in names}
            return attrs.evolve(instance, **changes)

        converted: Explanation = convert_fields(
            self, "source", "target", "mutual", "path", "paths", "one_way"
        )
        heat_maps = tuple(
            convert_fields(heat_map, "source", "target", "columns") for heat_map in self.heat_maps
        )
        return attrs.evolve(converted, heat_maps=heat_maps)

    def __repr__(self) -> str:
        return f"Explanation({self.source!r}, {self.target!r}, {self.status}, score={self.score})"


def _format_percentage(precision: float) -> str:
    """Return `precision` as an approximate percentage, such as "about 12%"."""
    if not precision >= 0.001:
        return "under 0.1%"
    return f"about {100 * precision:.2g}%" if precision < 0.995 else "nearly 100%"
