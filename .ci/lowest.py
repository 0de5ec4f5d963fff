"""Print pip constraints that pin each dependency to its lower bound in pyproject.toml."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
for requirement in project["dependencies"]:
    match = re.match(r"([\w.-]+)(?:\[.*?\])?>=([\w.]+)", requirement)
    if not match:
        raise SystemExit(f"dependency {requirement!r} has no lower bound (>=)")
    package, min_version = match.groups()
    print(f"{package}=={min_version}")
