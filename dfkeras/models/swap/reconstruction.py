"""DeepFaceLab's reconstruction loss for one person."""

import dataclasses
import functools

from keras import ops

from dfkeras import losses
from dfkeras.ops import Tensor, gaussian_blur


def dssim_windows(resolution: int) -> tuple[int, int]:
    return int(resolution / 11.6), max(1, int(resolution / 23.2))


def blur_outside(picture: Tensor, mask: Tensor) -> Tensor:
    """Blur what lies outside the mask without letting the inside bleed into it."""
    sigma = picture.shape[1] / 128
    coverage = 1 - gaussian_blur(mask, sigma)
    outside = gaussian_blur(picture * (1 - mask), sigma) / ops.where(coverage == 0, 1.0, coverage)
    return picture * mask + outside * (1 - mask)


def soften(mask: Tensor) -> Tensor:
    return gaussian_blur(mask, max(1, mask.shape[1] // 32))


@dataclasses.dataclass
class Reconstruction:
    """What the model made of one side's batch, beside what it should have made."""

    face: Tensor
    mask: Tensor
    target: Tensor
    target_mask: Tensor
    eyes_mouth: Tensor
    masked: bool = True
    edge_gain: float = 2

    @functools.cached_property
    def weight(self) -> Tensor:
        """1 on the whole face, fading to 0 just outside it."""
        return ops.clip(self.edge_gain * soften(self.target_mask), 0, 1)

    @functools.cached_property
    def compared(self) -> tuple[Tensor, Tensor]:
        """The target and the prediction as the losses see them."""
        return (self.target * self.weight, self.face * self.weight) if self.masked else (self.target, self.face)

    def terms(self, two_windows: bool = False, eyes_mouth: bool = False) -> dict[str, Tensor]:
        resolution = self.face.shape[1]
        windows = dssim_windows(resolution)[: 2 if two_windows or resolution >= 256 else 1]
        terms = {
            "dssim": 10 / len(windows) * sum(losses.dssim(*self.compared, window) for window in windows),
            "mse": 10 * losses.mse(*self.compared),
            "mask": 10 * losses.mse(self.target_mask, self.mask),
        }
        return terms | ({"eyes_mouth": self.eyes_mouth_error()} if eyes_mouth else {})

    def eyes_mouth_error(self) -> Tensor:
        return 300 * losses.mae(self.target * self.eyes_mouth, self.face * self.eyes_mouth)

    def background_error(self) -> Tensor:
        return losses.mse(self.face * (1 - self.weight), self.target * (1 - self.weight))
