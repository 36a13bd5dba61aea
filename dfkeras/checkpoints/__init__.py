"""Checkpoints: their format, which of them stay, and resuming from one. Only `keeper` and `restore` need TensorFlow."""

from dfkeras.checkpoints.choosing import is_model_file, open_results
from dfkeras.checkpoints.store import CheckpointFolder, SavedState

__all__ = ["CheckpointFolder", "SavedState", "is_model_file", "open_results"]
