"""The base model with the one training step, and the devices that it runs on."""

from dfkeras.training.batches import Batch
from dfkeras.training.devices import make_strategy
from dfkeras.training.model import Model
from dfkeras.training.noise import Noise
from dfkeras.training.step import whole_batch
from dfkeras.training.terms import Terms

__all__ = ["Batch", "Model", "Noise", "Terms", "make_strategy", "whole_batch"]
