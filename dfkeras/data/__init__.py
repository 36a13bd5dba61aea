"""`tf.data` sources and augmentation. Sample number i depends only on the seed and on i."""

from dfkeras.data.domains import DomainSamples, pictures, unpaired
from dfkeras.data.pairs import PairSamples, face_pairs
from dfkeras.data.samples import Sample, Samples
from dfkeras.data.segmentation import SegmentationSamples

__all__ = [
    "DomainSamples",
    "PairSamples",
    "Sample",
    "Samples",
    "SegmentationSamples",
    "face_pairs",
    "pictures",
    "unpaired",
]
