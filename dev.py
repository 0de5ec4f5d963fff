"""Set up .venv in this clone, then run `demo`, `test` or `lint`.

Any Python 3 can run this script. The environment uses the version in .python-version.
"""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
BIN_DIRECTORY = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON_VERSION = (ROOT / ".python-version").read_text().strip()
# Each task has a pip install target and a list of commands.
TASKS = {
    "demo": (
        ".",
        [
            "rpdlc train --dataset examples/routes.csv",
            "rpdlc recommend --node BOI --top 3",
            "rpdlc train --dataset lesmis",
            "rpdlc score examples/pairs.csv",
        ],
    ),
    "test": (".[dev]", ["pytest"]),
    "lint": (".[dev]", ["ruff check .", "ruff format --check .", "mypy", "lint-imports"]),
}


def run_command(command: str, *extra_arguments: str) -> None:
    """Run a program of the virtual environment, and exit with its code if it fails."""
    print("$", command, *extra_arguments, file=sys.stderr, flush=True)
    program, *arguments = command.split()
    exit_code = subprocess.call([BIN_DIRECTORY / program, *arguments, *extra_arguments], cwd=ROOT)
    if exit_code:
        sys.exit(exit_code)


def find_python() -> str:
    """Return the path of an interpreter of `PYTHON_VERSION`, or exit if there is none."""
    if sys.version.startswith(f"{PYTHON_VERSION}."):
        return sys.executable
    program = f"python{PYTHON_VERSION}"
    path = shutil.which(program)
    if path is None:
        sys.exit(
            f"rpdlc needs Python {PYTHON_VERSION}: put {program} on the path, "
            "or start dev.py with it"
        )
    return path


def install_project(target: str) -> None:
    """Install `target` in the virtual environment, unless its current requirements are there."""
    requirements = b"".join(
        (ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt")
    )
    digest = hashlib.sha256(requirements + target.encode()).hexdigest()[:12]
    marker_file = VENV / f"installed-{digest}"
    if marker_file.exists():
        return
    if not any(BIN_DIRECTORY.glob(f"pip{PYTHON_VERSION}*")):
        subprocess.run([find_python(), "-m", "venv", "--clear", VENV], check=True, cwd=ROOT)
    run_command("python -m pip install --quiet --constraint constraints.txt --editable", target)
    marker_file.touch()


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(f"usage: python3 dev.py {'|'.join(TASKS)} [ARGUMENTS FOR ITS LAST COMMAND]")
    target, commands = TASKS[sys.argv[1]]
    install_project(target)
    for command in commands[:-1]:
        run_command(command)
    run_command(commands[-1], *sys.argv[2:])


if __name__ == "__main__":
    main()
