"""The command line: arguments in, messages out."""

from dfkeras.cli.app import main

__all__ = ["main"]
