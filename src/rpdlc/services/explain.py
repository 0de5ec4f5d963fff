"""Explanation of one pair's score: connecting paths, similarity indices and attributions."""

from collections.abc import Iterator
from itertools import compress, pairwise

import numpy as np

from rpdlc.domain.errors import InputError
from rpdlc.domain.explanation.explanation import Effect, Explanation, HeatMap
from rpdlc.domain.explanation.reasons import Reasons
from rpdlc.domain.features.batching import to_scores
from rpdlc.domain.graph.distances import find_shortest_path
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.pair_status import PairStatus, classify_pairs
from rpdlc.domain.graph.pairs import Pairs
from rpdlc.domain.manifest.calibration_curve import Calibration
from rpdlc.domain.similarity.catalog import INDICES, get_baseline_names
from rpdlc.services.predictor import Predictor

_REPORTED_INDICES = ("cn", "jc", "aa", "ra", "pa", "l3")
_MAX_REPORTED_COMMON_NEIGHBORS = 20
_MAX_REPORTED_PATHS = 8
_MAX_SEARCHED_NEIGHBORS = 2_000
"""How many of the source's neighbors are tried as the first hop of a three-hop path."""
_BACKGROUND_PAIR_COUNT = 64


def explain(
    predictor: Predictor, calibration: Calibration, source_id: str, target_id: str
) -> Explanation:
    """Explain the score of the pair with these ids. An edge is explained as if it were missing.

    Raises `InputError` if an id is unknown, or if both name the same node.
    """
    graph = predictor.graph
    source, target = _resolve_endpoints(graph, source_id, target_id)
    pair = Pairs([source], [target])
    status = PairStatus(classify_pairs(graph, pair)[0])
    is_edge = status == PairStatus.LINKED
    edge_score = 0.0 if graph.has_negative_edges(pair)[0] else 1.0
    if is_edge:
        predictor = predictor.remove_edge(source, target)
        graph = predictor.graph

    score: float | None = None
    precision = np.nan
    effects: list[Effect] = []
    heat_maps: list[HeatMap] = []
    if status == PairStatus.SAME_SIDE:
        score = 0.0
    elif graph.are_scorable(pair)[0]:
        logits = predictor.recommender.score_pairs(pair)
        score = float(to_scores(logits)[0])
        precision = float(calibration.select_for_degree(graph.degrees[source])(logits)[0])
        effects = list(_compute_effects(predictor, pair, float(logits[0])))
        heat_maps = [_build_heat_map(predictor, pair), _build_heat_map(predictor, pair.flip())]

    positive_graph = graph.positive_subgraph
    common_neighbors = positive_graph.find_common_neighbors(source, target)
    shortest_path: list[int] = []
    if len(common_neighbors):
        paths = [[source, int(node), target] for node in common_neighbors[:_MAX_REPORTED_PATHS]]
    else:
        shortest_path = find_shortest_path(positive_graph, source, target)
        paths = _find_longer_paths(positive_graph, shortest_path)

    return Explanation(
        source=graph.ids[source],
        target=graph.ids[target],
        status=status.label,
        score=edge_score if is_edge else score,
        score_if_missing=score if is_edge else None,
        expected_precision=None if np.isnan(precision) else precision,
        reason=Reasons(predictor.context, pair).format_text()[0].as_py(),
        degrees=(int(positive_graph.degrees[source]), int(positive_graph.degrees[target])),
        mutual_count=len(common_neighbors),
        mutual=tuple(graph.ids[node] for node in common_neighbors[:_MAX_REPORTED_COMMON_NEIGHBORS]),
        path=tuple(graph.ids[node] for node in shortest_path),
        paths=tuple(tuple(graph.ids[node] for node in path) for path in paths),
        one_way=_find_unreciprocated_edges(positive_graph, [[source, target], *paths]),
        indices={
            name: float(INDICES[name].build_measure(graph)(pair)[0])
            for name in dict.fromkeys(_REPORTED_INDICES + get_baseline_names(graph))
        },
        effects=tuple(sorted(effects, key=lambda effect: -abs(effect.logit_change))),
        heat_maps=tuple(heat_maps),
    )


def _resolve_endpoints(graph: Graph, source_id: str, target_id: str) -> tuple[int, int]:
    """Return the node indices of two ids. Ids that both sides use are looked up by side."""
    needs_side = bool(graph.ids.sides) and graph.ids.sides_share_ids
    source = int(graph.ids.require([source_id.strip()], "source" if needs_side else None)[0])
    target = int(graph.ids.require([target_id.strip()], "target" if needs_side else None)[0])
    if source == target:
        raise InputError(f"{source_id!r} and {target_id!r} are the same node: name two")
    return source, target


def _find_longer_paths(graph: Graph, shortest_path: list[int]) -> list[list[int]]:
    """Return the paths to report for a pair with no common neighbor.

    At distance 3 these are internally disjoint three-hop paths, chosen greedily with low-degree
    inner nodes first. At a greater distance the result is `shortest_path` alone.
    """
    hop_count = len(shortest_path) - 1
    if hop_count < 2:
        return []
    if hop_count != 3:
        return [shortest_path]
    source, target = shortest_path[0], shortest_path[-1]
    neighbors = graph.get_neighbors(source)
    neighbors = neighbors[np.argsort(graph.degrees[neighbors], kind="stable")]
    paths: list[list[int]] = []
    used_nodes = {source}
    for first_hop in neighbors[:_MAX_SEARCHED_NEIGHBORS].tolist():
        for second_hop in graph.find_common_neighbors(first_hop, target).tolist():
            if second_hop not in used_nodes:
                paths.append([source, first_hop, second_hop, target])
                used_nodes.add(second_hop)
                break
        if len(paths) == _MAX_REPORTED_PATHS:
            break
    return paths or [shortest_path]


def _find_unreciprocated_edges(graph: Graph, paths: list[list[int]]) -> tuple[tuple[str, str], ...]:
    """Return the ids of each edge along `paths`, in either direction, that has no reverse edge."""
    hops = [hop for path in paths for hop in pairwise(path)]
    hops += [(head, tail) for tail, head in hops]
    pairs = Pairs([tail for tail, _ in hops], [head for _, head in hops])
    is_unreciprocated = graph.has_edges(pairs) & ~graph.has_edges(pairs.reverse())
    return tuple(
        (graph.ids[tail], graph.ids[head]) for tail, head in compress(hops, is_unreciprocated)
    )


def _compute_effects(predictor: Predictor, pair: Pairs, logit: float) -> Iterator[Effect]:
    """Yield each feature group's attribution, by ablation against a background sample.

    The group's features are replaced by those of each background pair. Its effect is `logit`
    minus the mean of the resulting logits.
    """
    ranker = predictor.ranker
    background_pairs = _sample_background_pairs(predictor.graph)
    pair_features = ranker.extract_features(pair)
    background_features = ranker.extract_features(background_pairs)
    groups = ranker.attribution_groups
    for title in dict.fromkeys(group.title for group in groups):
        features = {
            name: np.concatenate([values] * len(background_pairs))
            for name, values in pair_features.items()
        }
        for group_title, input_name, index in groups:
            if group_title == title:
                features[input_name][index] = background_features[input_name][index]
        ablated_logits = ranker.network(ranker.build_network_inputs(features))
        mean_logit = np.array([ablated_logits.mean(dtype=np.float64)])
        yield Effect(title, logit - float(mean_logit[0]), float(to_scores(mean_logit)[0]))


def _sample_background_pairs(graph: Graph) -> Pairs:
    """Return random non-edges, the same on every call.

    Rejection sampling is tried first, since it needs no pass over a large, sparse graph's edges.
    """
    rng = np.random.default_rng(0)
    proposals = Pairs(*rng.choice(graph.linked_nodes, (2, 2 * _BACKGROUND_PAIR_COUNT)))
    non_edges = proposals[graph.are_non_edges(proposals)][:_BACKGROUND_PAIR_COUNT]
    if len(non_edges) == _BACKGROUND_PAIR_COUNT:
        return non_edges
    return graph.sample_non_edges(_BACKGROUND_PAIR_COUNT, rng)


def _build_heat_map(predictor: Predictor, oriented_pair: Pairs) -> HeatMap:
    """Return the input `heat_map` of one orientation of a pair, with its labels and ranges."""
    ids = predictor.graph.ids
    influence_nodes, values = predictor.extractor.compute_heat_map(oriented_pair)
    row_names = predictor.model_config.features["heat_map"]
    ranges = predictor.model_config.settings.get("ranges")
    # A directed edge's tail is the orientation's source, unless the pair is flipped.
    if oriented_pair.flipped is None:
        tail, head = "{source}", "{target}"
    else:
        tail, head = "{target}", "{source}"
    return HeatMap(
        source=ids[oriented_pair.sources[0]],
        target=ids[oriented_pair.targets[0]],
        rows=row_names,
        columns=tuple(ids[node] for node in influence_nodes),
        values=tuple(map(tuple, values.tolist())),
        labels=tuple(
            label.replace("{tail}", tail).replace("{head}", head)
            for label in predictor.extractor.row_labels
        ),
        ranges=tuple((ranges[name][0], ranges[name][1]) for name in row_names) if ranges else (),
    )
