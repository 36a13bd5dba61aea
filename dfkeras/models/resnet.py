"""ResNet-18 (He et al., arXiv:1512.03385) with its batch normalisation folded into the convolutions."""

import keras
import numpy as np
from keras import layers

from dfkeras.errors import DFKerasError
from dfkeras.layers import Conv
from dfkeras.models.blocks import imagenet_scaled, to_float32
from dfkeras.models.hub import read_pretrained


def resnet18(side: int) -> keras.Model:
    """RGB in [0, 1] to 512 pooled features. Layers have torchvision's names, with - for its dots."""
    picture = keras.Input((side, side, 3))
    x = layers.ReLU()(Conv(64, 7, 2, name="conv1")(imagenet_scaled(picture)))
    x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(x))
    for stage in range(4):
        for block in range(2):
            name, width, stride = f"layer{stage + 1}-{block}", 64 << stage, 2 if stage and not block else 1
            branch = layers.ReLU()(Conv(width, 3, stride, name=f"{name}-conv1")(x))
            x = Conv(width, 1, 2, name=f"{name}-downsample-0")(x) if stride == 2 else x
            x = layers.ReLU()(x + Conv(width, name=f"{name}-conv2")(branch))
    return keras.Model(picture, to_float32(layers.GlobalAveragePooling2D()(x)))


def load_resnet18(network: keras.Model, source: str) -> None:
    tensors = read_pretrained(source)
    for layer in (each for each in network.layers if isinstance(each, Conv)):
        name = layer.name.replace("-", ".")
        norm = name.replace("conv", "bn").replace("downsample.0", "downsample.1")
        try:
            if "layer1.2.conv1.weight" in tensors:
                raise ValueError("it is deeper")
            scale = tensors[f"{norm}.weight"] / np.sqrt(tensors[f"{norm}.running_var"] + 1e-5)
            bias = tensors[f"{norm}.bias"] - scale * tensors[f"{norm}.running_mean"]
            layer.set_weights([tensors[f"{name}.weight"].transpose(2, 3, 1, 0) * scale, bias])
        except (KeyError, ValueError) as error:
            raise DFKerasError(f"{source!r} is not a ResNet-18 in torchvision's or timm's layout.") from error
