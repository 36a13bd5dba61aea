"""MUNIT without style codes."""

import keras

from dfkeras.layers.convolution import serializable
from dfkeras.models.batching import together
from dfkeras.models.translation.base import OTHER, ByDomain, Translator, l1
from dfkeras.models.translation.munit import content_encoder
from dfkeras.models.translation.networks import Parts
from dfkeras.ops import Tensor
from dfkeras.settings.translation import SharedContentSettings
from dfkeras.training import Noise, Terms


@serializable
class SharedContent(Translator):
    """Either domain's decoder renders either's content. The arguments are the keys of `SharedContentSettings`."""

    Settings = SharedContentSettings

    def make_generators(self) -> None:
        parts = Parts(self.settings, reflect=True)

        def decoder() -> keras.Model:
            content = parts.code()
            return keras.Model(content, parts.enlarge(parts.residuals(content, self.settings.blocks)))

        if self.settings.shared_encoder:
            self.encoder = content_encoder(parts, self.settings.blocks)
        else:
            self.for_each_domain("encoder", lambda: content_encoder(parts, self.settings.blocks))
        self.for_each_domain("decoder", decoder)

    def encoder_of(self, domain: str) -> keras.Model:
        return self.encoder if self.settings.shared_encoder else self.net("encoder", domain)

    def render(self, pictures: Tensor, to: str, style: Tensor = None) -> Tensor:
        return self.net("decoder", to)(self.encoder_of(OTHER[to])(pictures))

    def generate(self, real: ByDomain, noise: Noise) -> tuple[ByDomain, Terms]:
        settings = self.settings
        contents = {d: self.encoder_of(d)(real[d]) for d in OTHER}
        drawn = {to: together(self.net("decoder", to), contents) for to in OTHER}
        found = {to: together(self.encoder_of(to), drawn[to]) for to in OTHER}
        terms = {
            "identity": settings.identity_weight * sum(l1(drawn[d][d], real[d]) for d in OTHER),
            "content": settings.content_weight * sum(l1(found[to][d], contents[d]) for to in OTHER for d in OTHER),
        }
        if settings.cycle_weight:
            returned = {d: self.net("decoder", d)(found[OTHER[d]][d]) for d in OTHER}
            terms["cycle"] = settings.cycle_weight * sum(l1(returned[d], real[d]) for d in OTHER)
        return {to: drawn[to][OTHER[to]] for to in OTHER}, terms
