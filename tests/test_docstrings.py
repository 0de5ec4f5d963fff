"""Run the doctests, and check that the required docstrings and their sections exist.

An example may use `rpdlc`, and `model`: v1 of ./registry, trained on lesmis.
"""

import ast
import doctest
import importlib
import inspect
from pathlib import Path

import pytest

import rpdlc

PACKAGE_DIRECTORY = Path(rpdlc.__file__).parent
REQUIRED_SECTIONS = ("Parameters", "Returns", "Raises", ">>>")


def get_module_name(path):
    return ".".join(path.relative_to(PACKAGE_DIRECTORY.parent).with_suffix("").parts)


MODULE_SOURCES = {
    get_module_name(path): path.read_text("utf-8")
    for path in sorted(PACKAGE_DIRECTORY.rglob("*.py"))
}


@pytest.fixture(scope="module")
def lesmis_model(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("examples"))
        patch.delenv("RPDLC_REGISTRY")
        yield rpdlc.train("lesmis")


@pytest.mark.parametrize(
    "module_name", [name for name, source in MODULE_SOURCES.items() if ">>>" in source]
)
def test_doctests_pass(module_name, lesmis_model):
    namespace = {"rpdlc": rpdlc, "model": lesmis_model}
    results = doctest.testmod(importlib.import_module(module_name), extraglobs=namespace)
    assert results.attempted > 0
    assert results.failed == 0


@pytest.mark.parametrize("name", rpdlc.__all__)
def test_public_docstring_has_all_sections_and_parameters(name):
    value = getattr(rpdlc, name)
    assert inspect.getdoc(value)
    if inspect.isfunction(value):
        for expected in (*REQUIRED_SECTIONS, *inspect.signature(value).parameters):
            assert expected in value.__doc__


def test_every_module_class_and_kernel_has_docstring():
    def requires_docstring(node):
        is_kernel = "kernel" in map(ast.unparse, getattr(node, "decorator_list", ()))
        return is_kernel or isinstance(node, ast.Module | ast.ClassDef)

    undocumented = [
        (module_name, getattr(node, "name", ""))
        for module_name, source in MODULE_SOURCES.items()
        for node in ast.walk(ast.parse(source))
        if requires_docstring(node) and not ast.get_docstring(node)
    ]
    assert undocumented == []
