"""Putting swapped faces back into footage."""

from dfkeras.merge.pipeline import merge

__all__ = ["merge"]
