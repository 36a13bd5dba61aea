"""CycleGAN (Zhu et al., arXiv:1703.10593), with the authors' recipe."""

import keras

from dfkeras.layers.convolution import serializable
from dfkeras.models.batching import together
from dfkeras.models.translation.base import OTHER, ByDomain, Translator, l1
from dfkeras.models.translation.networks import Parts, normalize
from dfkeras.ops import Tensor
from dfkeras.settings.translation import CycleGANSettings
from dfkeras.training import Noise, Terms


@serializable
class CycleGAN(Translator):
    """Two generators that undo each other. The arguments are the keys of `CycleGANSettings`."""

    Settings = CycleGANSettings
    judge_share = 0.5
    judge_style = {"slope": 0.2}

    def make_generators(self) -> None:
        parts = Parts(self.settings)

        def generator() -> keras.Model:
            picture = parts.picture()
            x = parts.encode(picture, self.settings.blocks, 3, normalize, reflect=True)
            for factor in (2, 1):
                x = parts.finish(parts.transposed(x, factor * self.settings.width), normalize)
            return keras.Model(picture, parts.output(x, 7, reflect=True))

        self.for_each_domain("generator", generator)

    def judge_tower(self, parts: Parts, x: Tensor) -> Tensor:
        """With three halvings, each logit sees 70 x 70 pixels."""
        halvings = self.settings.judge_layers
        for level in range(halvings + 1):
            width = self.settings.judge_width * min(2**level, 8)
            x = parts.conv(x, width, 4, 2 if level < halvings else 1, normalize if level else None)
        return parts.linear(x, 1, 4)

    def render(self, pictures: Tensor, to: str, style: Tensor = None) -> Tensor:
        return self.net("generator", to)(pictures)

    def generate(self, real: ByDomain, noise: Noise) -> tuple[ByDomain, Terms]:
        settings = self.settings
        drawn = {
            to: together(self.net("generator", to), real if settings.identity_weight else {OTHER[to]: real[OTHER[to]]})
            for to in OTHER
        }
        fakes = {to: drawn[to][OTHER[to]] for to in OTHER}
        terms = {"cycle": settings.cycle_weight * sum(l1(self.render(fakes[OTHER[d]], d), real[d]) for d in OTHER)}
        if settings.identity_weight:
            terms["identity"] = settings.identity_weight * sum(l1(drawn[d][d], real[d]) for d in OTHER)
        return fakes, terms
