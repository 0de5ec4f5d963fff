"""A compact SEAL (Zhang and Chen 2018): one-hop subgraphs, double-radius labels and a DGCNN."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.csgraph import shortest_path
from torch import nn
from torch_geometric.data import Batch, Data
from torch_geometric.nn import GCNConv, SortAggregation

import rpdlc

_LABEL_COUNT = 64
_POOLED_NODE_COUNT = 30
_BATCH_SIZE = 32


class Dgcnn(nn.Module):
    """The deep graph convolutional network with sort pooling of Zhang et al. (2018)."""

    def __init__(self) -> None:
        super().__init__()
        self.label_embedding = nn.Embedding(_LABEL_COUNT, 32)
        self.convolutions = nn.ModuleList(GCNConv(32, size) for size in (32, 32, 32, 1))
        self.pool = SortAggregation(_POOLED_NODE_COUNT)
        # Each node has 97 channels: the concatenated outputs of the four convolutions.
        self.head = nn.Sequential(
            nn.Conv1d(1, 16, 97, 97), nn.ReLU(), nn.MaxPool1d(2), nn.Conv1d(16, 32, 5), nn.ReLU(),
            nn.Flatten(), nn.Linear(32 * (_POOLED_NODE_COUNT // 2 - 4), 128), nn.ReLU(),
            nn.Dropout(0.5), nn.Linear(128, 1),
        )  # fmt: skip

    def forward(self, batch: Batch) -> torch.Tensor:
        activations = [self.label_embedding(batch.z)]
        for convolution in self.convolutions:
            activations.append(convolution(activations[-1], batch.edge_index).tanh())
        pooled = self.pool(torch.cat(activations[1:], dim=1), batch.batch)
        return self.head(pooled[:, None])[:, 0]


class Seal:
    """A link predictor that classifies the enclosing subgraph of each pair.

    Pairs are arrays of node indices, of shape (count, 2).
    """

    def __init__(self, graph: rpdlc.Graph) -> None:
        self.graph = graph
        self.adjacency = graph.to_adjacency_matrix()
        self.network = Dgcnn()

    def fit(self, pairs: np.ndarray, labels: np.ndarray, epoch_count: int) -> None:
        """Train the network. The subgraphs are extracted once, for all epochs."""
        order = np.random.default_rng(0).permutation(len(pairs))
        label_batches = torch.tensor(labels[order], dtype=torch.float32).split(_BATCH_SIZE)
        batches = list(zip(self._iterate_batches(pairs[order]), label_batches, strict=True))
        optimizer = torch.optim.Adam(self.network.train().parameters(), 1e-3)
        for _ in range(epoch_count):
            for batch, batch_labels in batches:
                optimizer.zero_grad()
                logits = self.network(batch)
                nn.functional.binary_cross_entropy_with_logits(logits, batch_labels).backward()
                optimizer.step()

    @torch.no_grad()
    def score_pairs(self, pairs: np.ndarray) -> np.ndarray:
        """Return the logit of each pair."""
        self.network.eval()
        return torch.cat([self.network(batch) for batch in self._iterate_batches(pairs)]).numpy()

    def _iterate_batches(self, pairs: np.ndarray) -> Iterator[Batch]:
        for start in range(0, len(pairs), _BATCH_SIZE):
            subgraphs = [
                self._extract_subgraph(*pair) for pair in pairs[start : start + _BATCH_SIZE]
            ]
            yield Batch.from_data_list(subgraphs)

    def _extract_subgraph(self, source: int, target: int) -> Data:
        """Return the one-hop enclosing subgraph, in which `source` is node 0 and `target` is 1."""
        neighbors = np.union1d(self.graph.get_neighbors(source), self.graph.get_neighbors(target))
        nodes = np.concatenate([[source, target], np.setdiff1d(neighbors, [source, target])])
        subgraph = self.adjacency[nodes][:, nodes].tocoo()
        subgraph.data[subgraph.row + subgraph.col == 1] = 0  # removes the edge to be predicted
        subgraph.eliminate_zeros()
        labels = _compute_double_radius_labels(subgraph.tocsr())
        return Data(
            z=torch.tensor(labels, dtype=torch.long),
            edge_index=torch.tensor(np.stack([subgraph.row, subgraph.col]), dtype=torch.long),
            num_nodes=len(nodes),
        )


def _compute_double_radius_labels(adjacency: sparse.csr_matrix) -> np.ndarray:
    """Label each node by its distances from nodes 0 and 1. Distant and unreachable nodes get 0."""
    distances = []
    for removed_node in (1, 0):  # each endpoint's distances exclude paths through the other
        nodes = np.delete(np.arange(adjacency.shape[0]), removed_node)
        lengths = shortest_path(adjacency[nodes][:, nodes], unweighted=True, indices=0)
        distances.append(np.insert(np.minimum(lengths, 1e6), removed_node, 0))
    quotient, remainder = np.divmod(distances[0] + distances[1], 2)
    labels = 1 + np.minimum(*distances) + quotient * (quotient + remainder - 1)
    labels[:2] = 1
    return np.where(labels < _LABEL_COUNT, labels, 0)
