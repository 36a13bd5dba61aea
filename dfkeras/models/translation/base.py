"""What the translators share: discriminators, the preview, `translate` and the figures."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, ClassVar

import keras
import numpy as np
from keras import ops

from dfkeras import losses
from dfkeras.data import DomainSamples
from dfkeras.data.sources import fitted, with_channels
from dfkeras.errors import DFKerasError
from dfkeras.layers import ImagePool, multi_scale
from dfkeras.media import read_image, to_float
from dfkeras.models.batching import in_pieces, pictures_in
from dfkeras.models.kid import MOST_PICTURES, kernel_distances
from dfkeras.models.translation.networks import Parts
from dfkeras.ops import Tensor
from dfkeras.settings.checking import check
from dfkeras.settings.data import UnpairedDataSettings
from dfkeras.settings.translation import TranslateOptions
from dfkeras.training import Batch, Model, Noise, Terms

OTHER = {"a": "b", "b": "a"}
MAX_PIXELS = 9_000_000
ByDomain = dict[str, Tensor]


class Translator(Model):
    """Renders pictures of domain `a` in domain `b`, and back. Networks are named for the domain they draw or read."""

    pictures_per_sample = 2
    batch_keys = ("a", "b")
    watched = "rebuild_loss"
    ranks_by_val_loss = False  # a generator that changes nothing rebuilds best
    judge_share: ClassVar[float] = 1
    judge_style: ClassVar[dict[str, Any]] = {"reflect": True, "slope": 0.2}

    def make_generators(self) -> None:
        raise NotImplementedError

    def render(self, pictures: Tensor, to: str, style: Tensor = None) -> Tensor:
        """Pictures of the other domain, in domain `to`."""
        raise NotImplementedError

    def generate(self, real: ByDomain, noise: Noise) -> tuple[ByDomain, Terms]:
        """Fakes by the domain that they imitate, and every term that needs no discriminator."""
        raise NotImplementedError

    def style_of(self, guide: Tensor, domain: str) -> Tensor:
        """The style code of pictures in [0, 1], in a family that has styles."""

    def sampled_style(self, seed: int) -> np.ndarray | None:
        """A (1, n) style code, in a family that can sample them."""

    def judge_tower(self, parts: Parts, x: Tensor) -> Tensor:
        for level in range(self.settings.judge_layers):
            x = parts.conv(x, self.settings.judge_width * 2**level, 4, 2)
        return parts.linear(x, 1, 1)

    def for_each_domain(self, role: str, make: Callable[[], keras.Layer]) -> None:
        for domain in OTHER:
            setattr(self, f"{role}_{domain}", make())

    def net(self, role: str, domain: str) -> Any:
        return getattr(self, f"{role}_{domain}")

    def make_networks(self) -> None:
        settings = self.settings
        shape = (settings.resolution, settings.resolution, settings.channels)
        tower = functools.partial(self.judge_tower, Parts(settings, judging=True, **self.judge_style))
        self.make_generators()
        self.for_each_domain("judge", lambda: multi_scale(shape, tower, settings.judge_scales))
        if settings.pool_size:
            self.for_each_domain("pool", lambda: ImagePool(settings.pool_size, shape, self.seed))

    def objectives(self) -> dict[str, list[keras.Layer]]:
        generators = [net for name, net in self.networks.items() if not name.startswith(("judge", "pool"))]
        return {"generator": generators, "judges": [self.judge_a, self.judge_b]}

    def loss_terms(self, batch: Batch, noise: Noise) -> dict[str, Terms]:
        settings, real = self.settings, _centred(batch)
        fakes, rebuilding = self.generate(real, noise)
        terms = {"generator": dict(rebuilding), "judges": {}, "subtotals": {"rebuild_loss": sum(rebuilding.values())}}
        for domain, fake in fakes.items():
            recalled = self.net("pool", domain)(fake, noise.places, self.step) if settings.pool_size else None
            judge = self.net("judge", domain)
            fooling, judging = losses.contest(judge, real[domain], fake, settings.gan_type, noise.uniform, recalled)
            terms["generator"][f"gan_{domain}"] = settings.gan_weight * fooling
            terms["judges"][f"judge_{domain}"] = settings.gan_weight * self.judge_share * judging
        return terms | ({"kept": fakes} if settings.pool_size else {})

    def after_update(self, kept: Batch) -> None:
        super().after_update(kept)
        for domain, fakes in kept.items():
            self.net("pool", domain).store(fakes, self.step)

    def held_out_terms(self, batch: Batch, noise: Noise) -> Terms:
        _, rebuilding = self.generate(_centred(batch), noise)
        return {"loss": sum(rebuilding.values())} | rebuilding

    def convert(self, pictures: Tensor, to: str, style: Tensor = None) -> Tensor:
        """`render`, in [0, 1]. One style serves the whole batch."""
        if style is not None:
            style = style + ops.cast(ops.zeros_like(pictures[:, 0, 0, :1]), style.dtype)
        return (self.render(2 * pictures - 1, to, style) + 1) / 2

    def call(self, images: Tensor) -> dict[str, Tensor]:
        return {f"{domain}_to_{to}": self.convert(images, to) for domain, to in OTHER.items()}

    def pictures(self, batch: Batch, noise: Noise) -> dict[str, Tensor]:
        columns: dict[str, Tensor] = {}
        styles = {domain: self.style_of(batch[domain], domain) for domain in OTHER}
        for domain, to in OTHER.items():
            there = self.convert(batch[domain], to, styles[to])
            back = self.convert(there, domain, styles[domain])
            columns |= {domain: batch[domain], f"{domain} as {to}": there, f"back to {domain}": back}
        return columns

    def samples(self, data: UnpairedDataSettings, seed: int) -> DomainSamples:
        return DomainSamples(data.sources(), data, self.settings.resolution, self.settings.channels, seed)

    def translate(self, images: Any, direction: str = "a2b", guide: Any = None, seed: int = 0) -> np.ndarray:
        """Translate (N, H, W, C) or (H, W, C) pictures of any size: uint8, or floats in [0, 1].

        A family with styles takes that of the picture `guide`, or else samples one from `seed`.
        """
        options = check(TranslateOptions, {"direction": direction}, "translate")
        images, to, settings = np.asarray(images), options.direction[-1], self.settings
        if images.ndim not in (3, 4) or images.shape[-1] != settings.channels or not images.size:
            raise DFKerasError(f"Expected pictures shaped (N, H, W, {settings.channels}), not {images.shape}.")
        if images.ndim == 3:
            return self.translate(images[None], direction, guide, seed)[0]
        height, width = images.shape[1:3]
        if height * width > MAX_PIXELS:
            raise DFKerasError(
                f"A picture to translate can have {MAX_PIXELS:,} pixels at most, not {height * width:,}."
            )
        style = self.sampled_style(seed) if guide is None else self._guided_style(np.asarray(guide), to)
        margins = [(0, 0), *((0, max(-side % 4, 16 - side)) for side in (height, width)), (0, 0)]
        usual = height == width == settings.resolution  # a trace for each other size would cost more than it saves

        def piece(batch: np.ndarray) -> np.ndarray:
            padded = np.pad(to_float(batch), margins, "symmetric")
            return self.infer(self.convert, padded, to, style, traced=usual)[:, :height, :width]

        return np.asarray(in_pieces(piece, images, size=max(1, 2**17 // (height * width))))

    def _guided_style(self, guide: np.ndarray, domain: str) -> np.ndarray:
        guide = to_float(fitted(guide, self.settings.resolution, self.settings.channels))
        if (style := self.infer(self.style_of, guide[None], domain)) is None:
            raise DFKerasError(f"{type(self).__name__} has no styles, so it takes no guide. munit and gdwct do.")
        return np.asarray(style)

    def predictions(self, source: Path | None, options: TranslateOptions) -> Iterator[tuple[Path, Any]]:
        guide = read_image(options.guide) if options.guide else None
        count = options.styles if guide is None and self.sampled_style(0) is not None else 1
        for name, image in pictures_in(source):
            picture = with_channels(image, self.settings.channels)
            for index in range(count):
                result = self.translate(picture, options.direction, guide, options.seed + index)
                yield name.with_name(f"{name.stem}{f'_style{index + 1}' * (count > 1)}.png"), result

    def figures(self, samples: DomainSamples) -> dict[str, float]:
        held = {
            name: to_float(np.stack(domain.held_out(min(MOST_PICTURES, len(domain.held)))))
            for name, domain in samples.domains.items()
        }
        figures, comparisons = {}, {}
        for domain, to in OTHER.items():
            given, direction = held[domain], f"{domain}2{to}"
            guides = held[to][np.random.default_rng(0).permutation(len(given)) % len(held[to])]
            there = in_pieces(functools.partial(self._convert_like, to), given, guides)
            back = in_pieces(functools.partial(self._convert_like, domain), there, given)
            figures[f"cycle_error_{direction}"] = float(np.abs(back - given).mean())
            comparisons[f"kid_{direction}"] = (there, held[to])
            if self.infer(self.style_of, guides[:1], to) is not None:
                tones = [each.mean(axis=(1, 2)) - each.mean(axis=(0, 1, 2)) for each in (there, guides)]
                figures[f"guide_correlation_{direction}"] = float(np.corrcoef(tones[0].ravel(), tones[1].ravel())[0, 1])
            if self.sampled_style(0) is not None:
                styled = [self.translate(given[:16], direction, seed=seed) for seed in range(6)]
                figures[f"style_difference_{direction}"] = float(np.abs(np.diff(styled, axis=0)).mean())
        return figures | kernel_distances(
            comparisons | {"kid_untranslated": (held["a"], held["b"])}, samples.data.kid_network
        )

    def _convert_like(self, to: str, pictures: np.ndarray, guides: np.ndarray) -> np.ndarray:
        return np.asarray(self.infer(self.convert, pictures, to, self.infer(self.style_of, guides, to)))


def _centred(batch: Batch) -> ByDomain:
    return {domain: 2 * batch[domain] - 1 for domain in OTHER}


def l1(x: Tensor, y: Tensor) -> Tensor:
    return losses.mae(ops.cast(x, "float32"), ops.cast(y, "float32"))
