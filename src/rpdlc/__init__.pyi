from .api.backtesting import backtest
from .api.graphs import inspect, load_graph, similarity
from .api.loading import load_model
from .api.model import Model
from .api.recovery import UnpublishedModelError
from .api.registry import open_registry
from .api.training import evaluate, train
from .domain.errors import InputError, LimitError, RegistryError, RpdlcError
from .domain.explanation.explanation import Explanation
from .domain.export.report import ExportReport
from .domain.graph.graph import Graph
from .domain.manifest.manifest import Manifest
from .domain.ports import Store
from .domain.read_options import ReadOptions
from .services.backtest import Backtest
from .services.evaluate import Evaluation
from .services.inspect import Inspection
from .services.registry.registry import Registry

__all__ = [
    "Backtest", "Evaluation", "Explanation", "ExportReport", "Graph", "InputError", "Inspection",
    "LimitError", "Manifest", "Model", "ReadOptions", "Registry", "RegistryError", "RpdlcError",
    "Store", "UnpublishedModelError", "backtest", "evaluate", "inspect", "load_graph", "load_model",
    "open_registry", "similarity", "train",
]  # fmt: skip
