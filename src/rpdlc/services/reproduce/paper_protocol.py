"""The paper's evaluation protocol. It leaks labels, so only `reproduce` uses it, with no saving."""

import attrs
import numpy as np

from rpdlc.domain.compute.arrays import BoolArray
from rpdlc.domain.evaluation import metrics
from rpdlc.domain.graph.distances import sample_nearby_non_edges
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.graph.pairs import Pairs, concatenate_with_labels
from rpdlc.domain.graph.random_sampling import hash_to_unit_interval
from rpdlc.domain.manifest.manifest import NETWORK_FILE
from rpdlc.domain.ports import Dependencies
from rpdlc.services.predictor import Predictor
from rpdlc.services.recipes.paper import PAPER_EXAMPLE_COUNT, PaperRecipe, build_oriented_examples

_TEST_FRACTION = 0.2


@attrs.frozen(eq=False)
class LeakingSplit:
    """The paper's train/test split of oriented pairs, which leaks in two ways.

    Features are computed on the full graph, and (a, b) may be a training pair while (b, a) is a
    test pair.
    """

    graph: Graph
    training_edges: Pairs
    training_non_edges: Pairs
    test_pairs: Pairs
    labels: BoolArray
    """Whether each of `test_pairs` is an edge."""

    @classmethod
    def from_graph(cls, graph: Graph, max_distance: int | None, seed: int) -> LeakingSplit:
        """Split both orientations of every edge, and sampled non-edges within `max_distance`."""

        def split_pairs(pairs: Pairs) -> tuple[Pairs, Pairs]:
            is_test = hash_to_unit_interval(pairs.pack(), seed + 1) < _TEST_FRACTION
            return pairs[~is_test], pairs[is_test]

        training_edges, test_edges = split_pairs(graph.edges.add_flipped())
        rng = np.random.default_rng(seed)
        non_edges = sample_nearby_non_edges(graph, max_distance, PAPER_EXAMPLE_COUNT, rng)
        training_non_edges, test_non_edges = split_pairs(non_edges)
        test_pairs, labels = concatenate_with_labels(test_edges, test_non_edges)
        return cls(graph, training_edges, training_non_edges, test_pairs, labels)

    def compute_auc(self, recipe: PaperRecipe, seed: int, dependencies: Dependencies) -> float:
        """Train `recipe` on the training pairs, and return its AUC on the test pairs."""
        untrained = Predictor(recipe.build_model_config(self.graph), {}, self.graph, dependencies)
        examples = build_oriented_examples(
            untrained.extractor, self.training_edges, self.training_non_edges, seed
        )
        trainer = dependencies.build_trainer()
        [result] = trainer.fit([(recipe.network, examples)], seed, dependencies.progress)
        predictor = attrs.evolve(untrained, networks={NETWORK_FILE: result.network})
        return metrics.compute_auc(self.labels, predictor.recommender.score_pairs(self.test_pairs))
