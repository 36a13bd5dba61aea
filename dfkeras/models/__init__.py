"""The model families."""

from dfkeras.models.segmentation.segmenters import FANSeg, Segmenter, XSeg
from dfkeras.models.swap.amp import AMP
from dfkeras.models.swap.base import Swap, SwapModel
from dfkeras.models.swap.saehd import SAEHD, Quick96

__all__ = ["AMP", "SAEHD", "FANSeg", "Quick96", "Segmenter", "Swap", "SwapModel", "XSeg"]
