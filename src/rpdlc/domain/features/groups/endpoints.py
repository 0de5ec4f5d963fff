"""The structural node features of each endpoint. See the package's docstring for the notation."""

import numpy as np

from rpdlc.domain.compute.arrays import Array, NodeIndices
from rpdlc.domain.compute.jit import kernel
from rpdlc.domain.features.feature_group import FeatureGroup, PairBatch


def _compute_endpoint_features(batch: PairBatch) -> Array:
    pairs = batch.pairs
    features = np.empty(len(pairs), ENDPOINT_GROUP.record_dtype)
    _copy_node_features(pairs.sources, pairs.targets, batch.context.csr.nodes, features)
    return features


ENDPOINT_GROUP = FeatureGroup(
    name="endpoints",
    input_name="summary",
    features_by_title={
        "degree and place of each end": {
            "source_degree": 0.5,  # d(s)
            "source_clustering": 0.05,  # the local clustering coefficient of s
            "source_neighbour_degree": 0.5,  # the mean of d(v) over N(s)
            "source_core": 0.5,  # the k-core number of s
            "source_component_size": 0.5,  # the number of nodes in the component of s
            "target_degree": 0.5,  # d(t)
            "target_clustering": 0.05,  # the local clustering coefficient of t
            "target_neighbour_degree": 0.5,  # the mean of d(v) over N(t)
            "target_core": 0.5,  # the k-core number of t
            "target_component_size": 0.5,  # the number of nodes in the component of t
        }
    },
    compute=_compute_endpoint_features,
)


@kernel
def _copy_node_features(
    sources: NodeIndices, targets: NodeIndices, nodes: Array, features: Array
) -> None:
    """Copy the records of each pair's endpoints from `nodes` to `features`."""
    for row in range(len(sources)):
        pair, source, target = features[row], nodes[sources[row]], nodes[targets[row]]
        pair.source_degree, pair.target_degree = source.degree, target.degree
        pair.source_clustering, pair.target_clustering = source.clustering, target.clustering
        pair.source_neighbour_degree = source.neighbour_degree
        pair.target_neighbour_degree = target.neighbour_degree
        pair.source_core, pair.target_core = source.core, target.core
        pair.source_component_size = source.component_size
        pair.target_component_size = target.component_size
