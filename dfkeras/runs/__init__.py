"""The run folder: training into it, and opening what it holds. TensorFlow loads only once needed."""

from dfkeras.errors import Interrupted
from dfkeras.runs.entry import evaluate, fit, load

__all__ = ["Interrupted", "evaluate", "fit", "load"]
