"""Run the CLI from tests, and parse its output."""

import csv
import io
import json
import sys
from collections.abc import Sequence
from typing import Any

import attrs
import pytest

from rpdlc.cli.main import run

RPDLC_COMMAND = [sys.executable, "-m", "rpdlc"]


@attrs.frozen
class CommandResult:
    """The exit code, standard output and standard error of one command."""

    status: int
    stdout: str
    stderr: str

    @property
    def rows(self) -> list[dict[str, str]]:
        """The CSV output of a successful command."""
        assert self.status == 0, self.stderr
        return list(csv.DictReader(io.StringIO(self.stdout, newline="")))

    @property
    def json(self) -> Any:
        """The JSON output of a successful command."""
        assert self.status == 0, self.stderr
        return json.loads(self.stdout)

    @property
    def error(self) -> str:
        """The error line of a failed command, which must be unique and end standard error."""
        assert self.status == 1
        assert self.stdout == ""
        [line] = [line for line in self.stderr.splitlines() if line.startswith("error: ")]
        assert self.stderr.endswith(line + "\n")
        return line


def run_in_process(
    arguments: Sequence[object], capture: pytest.CaptureFixture[str]
) -> CommandResult:
    """Run `rpdlc ARGUMENTS` in this process."""
    capture.readouterr()  # discards earlier output
    with pytest.raises(SystemExit) as exit_info:
        run([str(argument) for argument in arguments])
    return CommandResult(exit_info.value.code, *capture.readouterr())
