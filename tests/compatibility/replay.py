"""Run a recorded call through the public API, for both the generator and the tests."""

from pathlib import Path

import rpdlc

REGISTRY = Path(__file__).parent / "data" / "release-0.2.0"
CALLS_FILE = REGISTRY / "calls.jsonl"


def run_call(call):
    """Return the output columns of `call`, which is one line of `CALLS_FILE`."""
    model = rpdlc.load_model(call["version"], registry=REGISTRY, device="cpu")
    for method, file_name in call["updates"].items():
        model = getattr(model, method)(REGISTRY / file_name)
    return getattr(model, call["method"])(**call["arguments"]).to_pydict()
