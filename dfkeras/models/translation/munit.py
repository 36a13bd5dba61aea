"""MUNIT (Huang et al., arXiv:1804.04732), and what GDWCT takes from it."""

from typing import Any

import keras
import numpy as np
from keras import layers, ops

from dfkeras.layers import AdaIN
from dfkeras.layers.convolution import serializable
from dfkeras.models.batching import together
from dfkeras.models.translation.base import OTHER, ByDomain, Translator, l1
from dfkeras.models.translation.networks import Norm, Parts, normalize
from dfkeras.ops import Tensor
from dfkeras.settings.translation import MUNITSettings
from dfkeras.training import Batch, Noise, Terms


def content_encoder(parts: Parts, blocks: int) -> keras.Model:
    picture = parts.picture()
    return keras.Model(picture, parts.encode(picture, blocks, 4, normalize))


def style_features(parts: Parts, picture: Tensor, norm: Norm = None) -> Tensor:
    x = parts.conv(picture, parts.settings.width, 7)  # not normalised, which would remove the overall colour
    for factor in (2, 4, 4, 4):
        x = parts.conv(x, factor * parts.settings.width, 4, 2, norm)
    return layers.GlobalAveragePooling2D()(x)


class Styled(Translator):
    """A picture is a content map and a style vector. A decoder returns the picture and then any penalties."""

    penalties: tuple[str, ...] = ()

    def make_style_encoder(self, parts: Parts) -> keras.Model:
        raise NotImplementedError

    def make_decoder(self, parts: Parts) -> keras.Model:
        raise NotImplementedError

    def target_styles(self, own: ByDomain, noise: Noise) -> ByDomain:
        """The style that the translation into each domain should have."""
        raise NotImplementedError

    def returning_styles(self, own: ByDomain, found: ByDomain) -> ByDomain:
        return own

    def make_generators(self) -> None:
        parts = Parts(self.settings, reflect=True, he=True)
        self.for_each_domain("content", lambda: content_encoder(parts, self.settings.blocks))
        self.for_each_domain("style", lambda: self.make_style_encoder(parts))
        self.for_each_domain("decoder", lambda: self.make_decoder(parts))

    def style_of(self, guide: Tensor, domain: str) -> Tensor:
        return self.net("style", domain)(2 * guide - 1)

    def decode(self, domain: str, **codes: tuple[Tensor, Tensor]) -> dict[str, list[Tensor]]:
        return {name: keras.tree.flatten(out) for name, out in together(self.net("decoder", domain), codes).items()}

    def render(self, pictures: Tensor, to: str, style: Tensor = None) -> Tensor:
        return keras.tree.flatten(self.net("decoder", to)((self.net("content", OTHER[to])(pictures), style)))[0]

    def generate(self, real: ByDomain, noise: Noise) -> tuple[ByDomain, Terms]:
        settings = self.settings
        contents, styles = ({d: self.net(role, d)(real[d]) for d in OTHER} for role in ("content", "style"))
        wanted = self.target_styles(styles, noise)
        drawn = {d: self.decode(d, own=(contents[d], styles[d]), fake=(contents[OTHER[d]], wanted[d])) for d in OTHER}
        fakes, decodes = {d: drawn[d]["fake"][0] for d in OTHER}, [drawn[d]["fake"] for d in OTHER]
        contents_found, styles_found = (
            {d: self.net(role, d)(fakes[d]) for d in OTHER} for role in ("content", "style")
        )
        terms = {
            "identity": settings.identity_weight * sum(l1(drawn[d]["own"][0], real[d]) for d in OTHER),
            "content": settings.content_weight * sum(l1(contents_found[OTHER[d]], contents[d]) for d in OTHER),
            "style": settings.style_weight * sum(l1(styles_found[d], wanted[d]) for d in OTHER),
        }
        if settings.cycle_weight:
            styles = self.returning_styles(styles, styles_found)
            returned = {d: self.decode(d, back=(contents_found[OTHER[d]], styles[d]))["back"] for d in OTHER}
            terms["cycle"] = settings.cycle_weight * sum(l1(returned[d][0], real[d]) for d in OTHER)
            decodes += returned.values()
        for at, name in enumerate(self.penalties, start=1):  # the mean of a direction's decodes, for both directions
            terms[name] = getattr(settings, f"{name}_weight") * 2 * sum(each[at] for each in decodes) / len(decodes)
        return fakes, terms

    def loss_terms(self, batch: Batch, noise: Noise) -> dict[str, Terms]:
        terms = super().loss_terms(batch, noise)
        for name, weights in self.trained_weights().items() if self.settings.weight_penalty else ():
            size = sum(ops.sum(ops.square(weight)) for weight in weights if weight.name == "kernel")
            terms[name][f"{name}_weights"] = self.settings.weight_penalty / 2 * size * ops.ones(noise.places.shape)
        return terms


@serializable
class MUNIT(Styled):
    """Styles are Gaussian, so they can be sampled. The arguments are the keys of `MUNITSettings`."""

    Settings = MUNITSettings

    def make_style_encoder(self, parts: Parts) -> keras.Model:
        picture = parts.picture()
        return keras.Model(picture, layers.Dense(self.settings.style_dims)(style_features(parts, picture)))

    def make_decoder(self, parts: Parts) -> keras.Model:
        content, style = parts.code(), keras.Input((self.settings.style_dims,))
        hidden, width = parts.dense(style, 4 * self.settings.width, 2), content.shape[-1]

        def restyle(x: Tensor) -> Tensor:
            return AdaIN()(x, *(layers.Dense(width, kernel_initializer=parts.initializer())(hidden) for _ in range(2)))

        return keras.Model((content, style), parts.enlarge(parts.residuals(content, self.settings.blocks, restyle)))

    def target_styles(self, own: ByDomain, noise: Noise) -> ByDomain:
        return {domain: ops.cast(noise.normal(self.settings.style_dims), own[domain].dtype) for domain in OTHER}

    def sampled_style(self, seed: int) -> np.ndarray:
        return np.random.default_rng(seed).standard_normal((1, self.settings.style_dims), "float32")

    def call(self, images: Tensor, style: Tensor) -> dict[str, Tensor]:  # type: ignore[override]
        return {f"{domain}_to_{to}": self.convert(images, to, style) for domain, to in OTHER.items()}

    def example_inputs(self) -> dict[str, Any]:
        return super().example_inputs() | {"style": np.vstack([self.sampled_style(seed) for seed in range(2)])}

    def pictures(self, batch: Batch, noise: Noise) -> dict[str, Tensor]:
        styles = {f"b, style {at + 1}": ops.convert_to_tensor(self.sampled_style(at)) for at in range(3)}
        return super().pictures(batch, noise) | {name: self.convert(batch["a"], "b", styles[name]) for name in styles}
