"""The training steps for a graph with node attributes: encoding and cold-start evaluation."""

import attrs

from rpdlc.domain.attributes.apply_encoding import select_columns
from rpdlc.domain.attributes.encoded_graph import attach_encoded, get_encoded
from rpdlc.domain.attributes.encoding import fit_encoding, load_encoding
from rpdlc.domain.attributes.nearest_neighbors import search_nearest_neighbors
from rpdlc.domain.evaluation.cold_start import (
    build_cold_start_split,
    evaluate_cold_start,
    select_cold_start_nodes,
)
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.manifest.calibration_curve import Calibration
from rpdlc.domain.manifest.manifest import ENCODING_FILE, ColdStartResults
from rpdlc.domain.sampling.cold_start_folds import isolate_nodes
from rpdlc.domain.sampling.splits import Split
from rpdlc.services.predictor import Predictor


def encode_for_training(
    observed_graph: Graph, split: Split, seed: int
) -> tuple[Graph, dict[str, bytes]]:
    """Fit the attribute encoding. Return the encoded training graph and the encoding's file.

    `observed_graph` is the part of `split` that training may read. Unless the split is temporal,
    the returned graph lacks the edges of the nodes held out for cold-start evaluation. If no
    attribute column can be encoded, `observed_graph` is returned unchanged, with no file.
    """

    def isolate_cold_start_nodes(is_informative: bool) -> Graph:
        if split.summary.period is not None:
            return observed_graph
        nodes = select_cold_start_nodes(split, seed, is_informative)
        return isolate_nodes(observed_graph, nodes) if len(nodes) else observed_graph

    graph = isolate_cold_start_nodes(is_informative=True)
    fit_result = fit_encoding(graph)
    if fit_result is None:
        return observed_graph, {}
    encoding, encoded = fit_result
    if not encoding.is_informative:
        graph = isolate_cold_start_nodes(is_informative=False)
    graph = select_columns(graph, encoding.column_names)
    graph = attach_encoded(graph, search_nearest_neighbors(graph, encoded))
    return graph, {ENCODING_FILE: encoding.content}


def compute_cold_start_results(
    predictor: Predictor, split: Split, seed: int
) -> tuple[ColdStartResults, Calibration] | None:
    """Return the metrics and the calibration on the cold-start nodes of `split`.

    `predictor` must have been fitted on `split` with `seed`. Returns None if it reads no
    attributes, or if no cold-start node can be tested.
    """
    encoded = get_encoded(predictor.graph)
    if encoded is None:
        return None
    nodes = select_cold_start_nodes(split, seed, load_encoding(encoded.encoding).is_informative)
    cold_start_split = build_cold_start_split(
        attrs.evolve(split, training_graph=predictor.graph),
        nodes[encoded.has_attributes[nodes]],
        seed,
    )
    if cold_start_split is None:
        return None
    predictor.dependencies.progress("Testing newcomers", 0, 0)
    scorer = predictor.with_graph(cold_start_split.training_graph).recommender
    return evaluate_cold_start(cold_start_split, predictor.model_config.recipe, scorer, seed)
