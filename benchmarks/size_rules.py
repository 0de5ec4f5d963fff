"""Measure what each size rule is worth: python -m benchmarks.size_rules [RULE]...

Each row trains with one seed on a graph where the rule is active, with the default config and with
the rule switched off. The rates are of a loaded model, from one run each.
"""

import sys
import time
from collections.abc import Callable
from functools import cache

import attrs
import numpy as np

import rpdlc
from benchmarks import data
from rpdlc import wiring
from rpdlc.domain.config import PipelineConfig, get_default_budget
from rpdlc.domain.evaluation.evaluator import TOP_K, Evaluator
from rpdlc.domain.sampling.splits import Split, hold_out_edges
from rpdlc.services.predictor import Predictor
from rpdlc.services.recipes.local import LocalRecipe
from rpdlc.services.train import fit_model

type ConfigChange = Callable[[PipelineConfig], PipelineConfig]


def replace_fields(**changes: object) -> ConfigChange:
    """Return a change to the config. A dict changes the fields of a nested config."""

    def apply_changes(config: PipelineConfig) -> PipelineConfig:
        fields = {
            name: attrs.evolve(getattr(config, name), **value) if isinstance(value, dict) else value
            for name, value in changes.items()
        }
        return attrs.evolve(config, **fields)

    return apply_changes


FIXED_RIDGE = {"whitening_ridge": 0.15}
RULES: dict[str, tuple[str, ConfigChange]] = {
    "low_thresholds": ("power", replace_fields(first_threshold=1.0, second_threshold=1.0)),
    "high_thresholds": ("slashdot", replace_fields(first_threshold=-5.0, second_threshold=-5.0)),
    "pre_ranker": ("slashdot", replace_fields(pre_ranking={"is_enabled": False})),
    "schedule": (
        "slashdot",
        replace_fields(
            network={"max_steps": 1500, "weight_decay": 0.05},
            first_stage_network={"max_steps": 1000},
        ),
    ),
    "budget": ("slashdot", replace_fields(budget=get_default_budget(1))),
    "ridge": ("usair", replace_fields(network=FIXED_RIDGE, first_stage_network=FIXED_RIDGE)),
    "low_rank": ("lastfm", replace_fields(use_low_rank=False)),
    "landmarks": ("deezer", replace_fields(use_landmarks=False, budget=get_default_budget(28_281))),
    "long_lists": ("pb", replace_fields(retrieval={"candidate_budget": 0, "finalist_budget": 0})),
}


@cache
def get_split(name: str) -> Split:
    if name == "lastfm":
        path = data.DATA_DIRECTORY / "bipartite/lastfm/train.csv.gz"
        return hold_out_edges(rpdlc.load_graph(path, kind="bipartite"), 0)
    return hold_out_edges(data.load_graph(name), 0)


def train_model(name: str, change: ConfigChange) -> Predictor:
    recipe = LocalRecipe(adjust_config=change)
    return fit_model(get_split(name), recipe, 0, wiring.build_dependencies("cpu"))[0]


def measure_model(name: str, predictor: Predictor) -> str:
    split, recommender = get_split(name), predictor.recommender
    evaluator = Evaluator(split, 0)
    result = evaluator.evaluate_scorer(recommender)[0]
    pairs = split.training_graph.sample_non_edges(500_000, np.random.default_rng(0))
    start = time.perf_counter()
    recommender.score_pairs(pairs)
    scored = time.perf_counter()
    recommender.recommend(evaluator.nodes, TOP_K)
    node_rate = len(evaluator.nodes) / (time.perf_counter() - scored)
    pair_rate = len(pairs) / (scored - start)
    return (
        f"{100 * result.auc:.2f} | {100 * result.recall_at_10:.2f} | {pair_rate / 1e6:.2f}M | "
        f"{node_rate:,.0f}"
    )


@cache
def measure_default(name: str) -> str:
    return measure_model(name, train_model(name, replace_fields()))


if __name__ == "__main__":
    print("| rule | graph | | AUC | recall@10 | random pairs a second | lists a second |")
    for rule in sys.argv[1:] or RULES:
        name, change = RULES[rule]
        print(f"| {rule} | {name} | on | {measure_default(name)} |")
        print(f"| | | off | {measure_model(name, train_model(name, change))} |", flush=True)
