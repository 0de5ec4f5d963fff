"""The errors that a user can act on. Each message is one line: the cause and what to do.

A message names an argument in its Python form, in backticks: `top`, `header=False` or
`encoding='cp1252'`. The command line shows these as its own flags.
"""


class RpdlcError(Exception):
    """The base class of every error that rpdlc raises deliberately."""


class InputError(RpdlcError, ValueError):
    """A file, graph, id or option cannot be used as given."""


class LimitError(InputError):
    """The input exceeds a documented limit."""


class RegistryError(RpdlcError):
    """A version or alias is missing, damaged or in use, or its store failed."""


class MissingExtraError(RpdlcError):
    """A feature needs an optional dependency."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(
            f"{feature} needs the '{extra}' extra: "
            f'run pip install ".[{extra}]" in a clone of rpdlc'
        )


def require_within_limit(count: int, limit: int, subject: str, hint: str = "") -> None:
    """Raise `LimitError` if `count` exceeds `limit`.

    `subject` names what is counted. `hint` is appended to the message, so it starts with "; ".
    """
    if count > limit:
        raise LimitError(f"{subject}: {count:,} is past the limit of {limit:,}{hint}")
