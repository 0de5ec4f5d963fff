"""The `Recipe` interface, and its implementations by name."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Protocol

from rpdlc.domain.errors import InputError
from rpdlc.domain.features.batching import FeatureExtractor
from rpdlc.domain.features.context import FeatureContext
from rpdlc.domain.graph.graph import Graph
from rpdlc.domain.manifest.manifest import ModelConfig
from rpdlc.domain.ports import Dependencies, TrainingResult
from rpdlc.domain.sampling.examples import Examples
from rpdlc.services.recipes.local import LocalRecipe
from rpdlc.services.recipes.paper import PaperRecipe


class Recipe(Protocol):
    """A training method: a model's features, its training examples and its networks."""

    name: ClassVar[str]
    options: ClassVar[tuple[str, ...]]
    """The arguments of `rpdlc.train` that its constructor accepts."""
    reads_attributes: ClassVar[bool]

    def build_model_config(self, graph: Graph) -> ModelConfig:
        """Return the feature names and settings for a model trained on `graph`."""

    @staticmethod
    def build_extractor(
        model_config: ModelConfig, context: FeatureContext, dependencies: Dependencies
    ) -> FeatureExtractor:
        """Return the extractor of the main network's inputs on the graph of `context`."""

    def build_examples(
        self, model_config: ModelConfig, graph: Graph, seed: int, dependencies: Dependencies
    ) -> Examples:
        """Sample labeled pairs from `graph`, and compute their features."""

    def train(
        self,
        model_config: ModelConfig,
        examples: Examples,
        graph: Graph,
        seed: int,
        dependencies: Dependencies,
    ) -> tuple[TrainingResult, dict[str, bytes]]:
        """Return the trained main network, and the version's other ONNX files by name."""


RECIPES: dict[str, type[Recipe]] = {"local": LocalRecipe, "paper": PaperRecipe}


def build_recipes(
    names: Sequence[str], options: Mapping[str, Any], defaults: Mapping[str, Any]
) -> dict[str, Recipe]:
    """Construct each recipe in `names` with the `options`, or else `defaults`, that it accepts.

    An option that is None or () is unset. Raises `InputError` for an unknown name, or for a set
    option that none of these recipes accepts.
    """
    set_options = {option: value for option, value in options.items() if value not in (None, ())}
    values = {**defaults, **set_options}
    recipes = {}
    for name in names:
        if name not in RECIPES:
            raise InputError(f"no recipe is called {name!r}: choose from {', '.join(RECIPES)}")
        recipe_class = RECIPES[name]
        arguments = {option: values[option] for option in recipe_class.options if option in values}
        recipes[name] = recipe_class(**arguments)
    for option in set_options:
        accepting_names = [name for name, recipe in RECIPES.items() if option in recipe.options]
        if recipes.keys().isdisjoint(accepting_names):
            raise InputError(f"`{option}` belongs to the recipe called {accepting_names[0]}")
    return recipes
