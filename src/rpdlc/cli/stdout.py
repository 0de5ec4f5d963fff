"""Standard output whose reader may exit early, as `head` does."""

import errno
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import partial
from typing import Any, TextIO, cast


@contextmanager
def suppress_closed_stdout() -> Iterator[None]:
    """Leave the block without an error if the reader of standard output closes the pipe."""
    try:
        with redirect_stdout(cast(TextIO, _PipeWriter(sys.stdout))):
            yield
            sys.stdout.flush()
    except BrokenPipeError:  # the interpreter flushes again at exit, which must not fail
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


class _PipeWriter:
    """A stream proxy that raises `BrokenPipeError` where Windows reports a closed pipe as EINVAL.

    Translating at the write keeps an EINVAL from any other file an error.
    """

    def __init__(self, stream: object) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self._stream, name)
        if name in ("write", "writelines", "flush"):
            return partial(_call_translating_einval, attribute)
        return _PipeWriter(attribute) if name == "buffer" else attribute


def _call_translating_einval(method: Callable[..., object], *arguments: object) -> object:
    try:
        return method(*arguments)
    except OSError as error:
        if error.errno == errno.EINVAL:
            raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE)) from error
        raise
