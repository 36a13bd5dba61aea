"""Starting TernausNet's encoder from a VGG that was trained on ImageNet."""

import re

import keras

from dfkeras.errors import DFKerasError
from dfkeras.models.hub import read_pretrained
from dfkeras.models.segmentation.networks import VGG11_STAGES


def load_vgg(unet: keras.Model, source: str) -> None:
    """Take the first convolutions of each stage of a torchvision-style VGG-11, 13, 16 or 19."""
    tensors = read_pretrained(source)
    positions = sorted(int(found[1]) for key in tensors if (found := re.fullmatch(r"features\.(\d+)\.weight", key)))
    # A convolution and its ReLU take two places; a pool between stages takes a third.
    starts = [position for position in positions if position - 2 not in positions]
    if len(starts) != len(VGG11_STAGES):
        raise DFKerasError(f"pretrained_encoder {source!r} is not a VGG without batch normalisation.")
    for stage, (start, factors) in enumerate(zip(starts, VGG11_STAGES, strict=True)):
        for index in range(len(factors)):
            layer, name = unet.get_layer(f"vgg{stage}{index}"), f"features.{start + 2 * index}"
            kernel = tensors[f"{name}.weight"].transpose(2, 3, 1, 0)
            if kernel.shape != layer.kernel.shape:
                raise DFKerasError(f"pretrained_encoder {source!r} does not fit this width. A stock VGG needs 64.")
            layer.set_weights([kernel, tensors[f"{name}.bias"]])
