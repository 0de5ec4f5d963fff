"""The disk cache of kernels, on a copy of the decorator's module in a package of its own."""

import subprocess
import sys
from pathlib import Path

import pytest

from rpdlc.domain.compute import jit, source_digest

SOURCES = {
    "constants.py": "FACTOR = 2\n",
    "inner.py": """
from package.domain.compute.jit import jitable
@jitable
def get_offset(): return 100
""",
    "outer.py": """
from package.domain.compute.jit import jitable
from package.inner import get_offset
@jitable
def add_offset(value): return value + get_offset()
""",
    "main.py": """
from package.constants import FACTOR
from package.domain.compute.jit import kernel
from package.outer import add_offset
@kernel
def compute(value): return add_offset(FACTOR * value)
print(compute(1), sum(compute.stats.cache_hits.values()))
""",
}


@pytest.fixture
def package(tmp_path):
    directory = tmp_path / "package"
    (directory / "domain/compute").mkdir(parents=True)
    for module in (jit, source_digest):
        path = Path(module.__file__)
        source = path.read_text().replace("from rpdlc.", "from package.")
        (directory / "domain/compute" / path.name).write_text(source)
    for name, source in SOURCES.items():
        (directory / name).write_text(source)
    return directory


def run_kernel(package, setup=""):
    """Return the kernel's result, and whether it came from the cache."""
    command = [sys.executable, "-B", "-c", f"{setup}\nimport package.main"]
    result, hit_count = subprocess.check_output(command, cwd=package.parent, text=True).split()
    return int(result), hit_count == "1"


def test_kernel_recompiles_after_imported_constant_or_indirect_callee_changes(package):
    assert run_kernel(package) == (102, False)
    assert run_kernel(package) == (102, True)
    (package / "constants.py").write_text("FACTOR = 3\n")
    assert run_kernel(package) == (103, False)
    (package / "inner.py").write_text(SOURCES["inner.py"].replace("100", "200"))
    assert run_kernel(package) == (203, False)


@pytest.mark.skipif(sys.platform == "win32", reason="needs resource limits")
def test_kernel_runs_when_its_cache_cannot_be_written(package):
    setup = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))"
    assert run_kernel(package, setup) == (102, False)
