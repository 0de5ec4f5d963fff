"""The entry point of `python -m rpdlc`."""

from rpdlc.cli.main import main

main()
