"""The user's own albumentations transforms."""

import threading

import numpy as np

from dfkeras.settings.data import Augmentation, make_transforms, try_transforms


class Augmenter:
    """Applies transforms to a uint8 picture, with randomness from the caller's generator alone."""

    def __init__(self, entries: list[Augmentation]) -> None:
        self.entries = entries
        self._own = threading.local()  # a pipeline holds its generator, so threads cannot share one
        self._is_tried = False

    def __call__(self, image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if not self.entries:
            return image
        if not self._is_tried:  # only now are the size and channels known
            try_transforms(self.entries, image.shape)
            self._is_tried = True
        if not hasattr(self._own, "pipeline"):
            import albumentations

            self._own.pipeline = albumentations.Compose(make_transforms(self.entries))
        self._own.pipeline.set_random_seed(int(rng.integers(2**31)))
        return np.asarray(self._own.pipeline(image=image.copy())["image"])
