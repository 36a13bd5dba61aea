"""GDWCT (Cho et al., arXiv:1812.09912): group-wise deep whitening and colouring."""

import dataclasses
import math
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from dfkeras.errors import DFKerasError
from dfkeras.layers import InstanceNorm
from dfkeras.layers.convolution import Shape, serializable
from dfkeras.models.translation.base import OTHER, ByDomain
from dfkeras.models.translation.munit import Styled, style_features
from dfkeras.models.translation.networks import Parts
from dfkeras.ops import Tensor
from dfkeras.settings.translation import GDWCTSettings
from dfkeras.training import Noise


@serializable
def _unit_interval(weight: Tensor) -> Tensor:
    return ops.clip(weight, 0, 1)


@serializable
class GroupColoring(keras.Layer):
    """Gives (N, H, W, C) content the colouring that (N, groups, n * n) matrices and an (N, C) offset describe.

    Also returns each sample's whitening and colouring penalties. The latter is the distance from
    orthogonality that the method calls for, not the authors' distance from the identity.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs | {"dtype": "float32"})
        self.share = self.add_weight(shape=(), initializer=keras.initializers.Constant(0.6), name="share")
        self.share.constraint = _unit_interval

    def call(self, content: Tensor, matrices: Tensor, offset: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        _, height, width, channels = content.shape
        groups = matrices.shape[1]
        size = channels // groups
        eye = np.eye(size, dtype="float32")
        centred = content - ops.mean(content, axis=(1, 2), keepdims=True)
        grouped = ops.transpose(ops.reshape(centred, (-1, height * width, groups, size)), (0, 2, 1, 3))
        # Counted from the identity, so that a new transform neither shrinks nor inflates its input.
        matrices = ops.reshape(matrices, (-1, groups, size, size)) + eye
        lengths = ops.sqrt(ops.sum(ops.square(matrices), axis=2, keepdims=True) + 1e-12)
        basis = matrices / lengths
        colored = grouped @ (matrices @ _transposed(basis))  # U D is the matrix itself
        colored = ops.reshape(ops.transpose(colored, (0, 2, 1, 3)), (-1, height, width, channels))
        covariance = _transposed(grouped) @ grouped / (height * width - 1)
        penalties = (ops.mean(ops.abs(each - eye), axis=(1, 2, 3)) for each in (covariance, _transposed(basis) @ basis))
        return self.share * (colored + offset[:, None, None]) + (1 - self.share) * content, *penalties

    def compute_output_shape(self, content_shape: Shape) -> tuple[Shape, ...]:
        return content_shape, content_shape[:1], content_shape[:1]


def _transposed(matrices: Tensor) -> Tensor:
    return ops.transpose(matrices, (0, 1, 3, 2))


@serializable
class GDWCT(Styled):
    """Styles always come from a picture. The arguments are the keys of `GDWCTSettings`."""

    Settings = GDWCTSettings
    judge_style = {"reflect": True, "slope": 0.01}
    penalties = ("whitening", "coloring")

    def make_style_encoder(self, parts: Parts) -> keras.Model:
        picture = parts.picture()
        return keras.Model(picture, style_features(parts, picture, lambda x: InstanceNorm(math.gcd(8, x.shape[-1]))(x)))

    def make_decoder(self, parts: Parts) -> keras.Model:
        x = content = parts.code()
        width, groups, leaky = content.shape[-1], self.settings.groups, dataclasses.replace(parts, slope=0.01)
        style, penalties = keras.Input((width,)), []
        by_group = layers.Reshape((groups, width // groups))(style)
        for index in range(self.settings.blocks + 1):
            quiet = keras.initializers.RandomNormal(stddev=0.01)
            matrices = layers.Dense((width // groups) ** 2, kernel_initializer=quiet)(leaky.dense(by_group, width, 4))
            offset = layers.Dense(width)(leaky.dense(style, width, 2))
            x, *own = GroupColoring()(parts.residual(x, None) if index else x, matrices, offset)
            x = layers.Activation(None)(x)  # back to the networks' precision
            penalties.append(own)
        means = (sum(each) / len(each) for each in zip(*penalties, strict=True))
        return keras.Model((content, style), [parts.enlarge(x), *means])

    def target_styles(self, own: ByDomain, noise: Noise) -> ByDomain:
        return own

    def returning_styles(self, own: ByDomain, found: ByDomain) -> ByDomain:
        return found

    def render(self, pictures: Tensor, to: str, style: Tensor = None) -> Tensor:
        if style is None:
            raise DFKerasError("gdwct needs a picture of the target domain to follow. Give one as guide=PICTURE.")
        return super().render(pictures, to, style)

    def call(self, images: Tensor, guide: Tensor) -> dict[str, Tensor]:  # type: ignore[override]
        return {f"{d}_to_{to}": self.convert(images, to, self.style_of(guide, to)) for d, to in OTHER.items()}

    def example_inputs(self) -> dict[str, Any]:
        inputs = super().example_inputs()
        return inputs | {"guide": inputs["images"][::-1].copy()}
