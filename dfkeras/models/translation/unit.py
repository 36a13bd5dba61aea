"""UNIT (Liu et al., arXiv:1703.00848)."""

from collections.abc import Callable

import keras
from keras import ops

from dfkeras import losses
from dfkeras.layers.convolution import serializable
from dfkeras.models.batching import together
from dfkeras.models.translation.base import OTHER, ByDomain, Translator, l1
from dfkeras.models.translation.networks import Parts
from dfkeras.ops import Tensor
from dfkeras.settings.translation import UNITSettings
from dfkeras.training import Noise, Terms


@serializable
class UNIT(Translator):
    """Two variational autoencoders that share their innermost blocks. The arguments are the keys of `UNITSettings`."""

    Settings = UNITSettings
    judge_style = {"slope": 0.01}

    def make_generators(self) -> None:
        parts, own_blocks = Parts(self.settings, slope=0.01), self.settings.blocks - 1

        def network(start: Tensor, layers: Callable[[Tensor], Tensor]) -> keras.Model:
            return keras.Model(start, layers(start))

        def decode(x: Tensor) -> Tensor:
            x = parts.residuals(x, own_blocks)
            for factor in (2, 1):
                x = parts.finish(parts.transposed(x, factor * self.settings.width))
            return parts.output(x, 1)

        self.for_each_domain(
            "encoder", lambda: network(parts.picture(), lambda x: parts.encode(x, own_blocks, 3, None))
        )
        self.shared_encoder = network(parts.code(), parts.residual)
        self.shared_decoder = network(parts.code(), parts.residual)
        self.for_each_domain("decoder", lambda: network(parts.code(), decode))

    def judge_tower(self, parts: Parts, x: Tensor) -> Tensor:
        for level in range(self.settings.judge_layers):
            x = parts.conv(x, self.settings.judge_width * 2**level, 3, 2)
        return parts.linear(x, 1, 1)

    def render(self, pictures: Tensor, to: str, style: Tensor = None) -> Tensor:
        """From the code's mean: the noise is for training alone."""
        mean = self.shared_encoder(self.net("encoder", OTHER[to])(pictures))
        return self.net("decoder", to)(self.shared_decoder(mean))

    def _through_code(self, pictures: ByDomain, noise: Noise) -> tuple[ByDomain, Tensor]:
        """The decoders' input for each domain's pictures, and the KL term of their means."""
        means = together(self.shared_encoder, {d: self.net("encoder", d)(pictures[d]) for d in OTHER})
        codes = {d: mean + ops.cast(noise.normal(*mean.shape[1:]), mean.dtype) for d, mean in means.items()}
        divergence = sum(losses.mse(ops.cast(mean, "float32"), 0.0) for mean in means.values())
        return together(self.shared_decoder, codes), self.settings.kl_weight * divergence

    def generate(self, real: ByDomain, noise: Noise) -> tuple[ByDomain, Terms]:
        codes, divergence = self._through_code(real, noise)
        drawn = {to: together(self.net("decoder", to), codes) for to in OTHER}
        fakes = {to: drawn[to][OTHER[to]] for to in OTHER}
        codes, cycle_divergence = self._through_code(fakes, noise)
        returned = {d: self.net("decoder", d)(codes[OTHER[d]]) for d in OTHER}
        return fakes, {
            "identity": self.settings.identity_weight * sum(l1(drawn[d][d], real[d]) for d in OTHER),
            "cycle": self.settings.cycle_weight * sum(l1(returned[d], real[d]) for d in OTHER),
            "kl": divergence,
            "cycle_kl": cycle_divergence,
        }
