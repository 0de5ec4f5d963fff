"""Heat map features that compare each influence node z with the two endpoints.

See the package's docstring for the notation, and `similarity.formulas` for the indices' citations.
"""

import numpy as np

from rpdlc.domain.compute.arrays import Array, NodeIndices
from rpdlc.domain.compute.jit import kernel
from rpdlc.domain.features.feature_group import FeatureGroup, PairBatch
from rpdlc.domain.features.groups.structure import HEAT_MAP_COLUMN_COUNT, NO_NODE, scan_targets
from rpdlc.domain.features.source_expansion import ONE
from rpdlc.domain.similarity import formulas


def _compute_influence_features(batch: PairBatch) -> Array:
    pairs = batch.pairs
    heat_maps = np.zeros((len(pairs), HEAT_MAP_COLUMN_COUNT), INFLUENCE_GROUP.record_dtype)
    columns = batch.compute_once(scan_targets).columns
    _write_similarities(pairs.sources, pairs.targets, batch.context.csr.nodes, columns, heat_maps)
    return heat_maps


_LABELS = {
    # Jaccard: J(s, z)
    "jc_with_source": "shared with {source}, of all their neighbours",
    # Hub depressed: CN(s, z) / max(d(s), d(z))
    "hd_with_source": "shared with {source}, of the larger circle",
    # Hub promoted: CN(s, z) / min(d(s), d(z))
    "hp_with_source": "shared with {source}, of the smaller circle",
    # Sørensen: 2 CN(s, z) / (d(s) + d(z))
    "si_with_source": "shared with {source}, of the mean circle",
    # Leicht-Holme-Newman: CN(s, z) / (d(s) d(z))
    "lhn_with_source": "shared with {source}, against chance",
    # The same five indices of t and z
    "jc_with_target": "shared with {target}, of all their neighbours",
    "hd_with_target": "shared with {target}, of the larger circle",
    "hp_with_target": "shared with {target}, of the smaller circle",
    "si_with_target": "shared with {target}, of the mean circle",
    "lhn_with_target": "shared with {target}, against chance",
    "present": "linked to {target}",  # 1 if the column holds a node
    "mutual": "linked to {source} too",  # 1 if z is a common neighbor
    "resource": "has few links",  # 1 / d(z)
    "root_resource": "has few links (root)",  # 1 / sqrt(d(z))
    "ra_with_source": "close to {source} by mutual neighbours",  # sqrt(ra(s, z))
    "walk_from_source": "close to {source} by a random walk",  # sqrt(walk(s, z))
}
INFLUENCE_GROUP = FeatureGroup(
    name="influence",
    input_name="heat_map",
    features_by_title={"heat map": dict.fromkeys(_LABELS)},
    compute=_compute_influence_features,
    labels=_LABELS,
)


@kernel
def _write_similarities(
    sources: NodeIndices, targets: NodeIndices, nodes: Array, columns: Array, heat_maps: Array
) -> None:
    """Write the features of each node in `columns` to `heat_maps`, which must be zero on entry."""
    for row in range(len(sources)):
        source_degree = max(nodes[sources[row]].degree, ONE)
        target_degree = max(nodes[targets[row]].degree, ONE)
        for column_index in range(HEAT_MAP_COLUMN_COUNT):
            column, output = columns[row, column_index], heat_maps[row, column_index]
            if column.node == NO_NODE:
                break
            node = nodes[column.node]
            source_counts = (column.cn_with_source, source_degree, node.degree)
            target_counts = (column.cn_with_target, target_degree, node.degree)
            output.jc_with_source = formulas.jaccard(*source_counts)
            output.hd_with_source = formulas.hub_depressed(*source_counts)
            output.hp_with_source = formulas.hub_promoted(*source_counts)
            output.si_with_source = formulas.sorensen(*source_counts)
            output.lhn_with_source = formulas.leicht_holme_newman(*source_counts)
            output.jc_with_target = formulas.jaccard(*target_counts)
            output.hd_with_target = formulas.hub_depressed(*target_counts)
            output.hp_with_target = formulas.hub_promoted(*target_counts)
            output.si_with_target = formulas.sorensen(*target_counts)
            output.lhn_with_target = formulas.leicht_holme_newman(*target_counts)
            output.present = ONE
            output.mutual = column.distance == ONE
            output.resource = node.inverse_degree
            output.root_resource = np.sqrt(node.inverse_degree)
            output.ra_with_source = np.sqrt(column.ra_with_source)
            output.walk_from_source = np.sqrt(column.pagerank)
