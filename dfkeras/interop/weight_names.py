"""Where DeepFaceLab keeps each of our weights."""

import re
from typing import NamedTuple

import numpy as np

# Network: its file, and its scope in the keys of optimizer files.
_FILES = {
    "inter_ab": ("inter_AB", "inter_AB"),
    "inter_b": ("inter_B", "inter_B"),
    "true_face": ("code_discriminator", "dis"),
    "unet": ("256", "XSeg"),
}
OPTIMIZER_FILES = {"generator": "src_dst_opt", "true_face": "D_code_opt", "gan": "GAN_opt", "main": "256_opt"}
SLOTS = {"AdaBelief": {"momentum": "ms", "variance": "vs"}, "RMSprop": {"energy": "acc"}}
_VARIABLES = {"kernel": "weight", "scale": "weight", "epsilon": "eps"}
_LAYERS = [
    (r"(?:gan|true_face)/down(\d)", r"convs_\1"),
    (r"gan/up(\d)", r"upconvs_\1"),
    (r"gan/input", "in_conv"),
    (r"gan/center", "center_conv"),
    (r"gan/patch_output", "center_out"),
    (r"unet/(\w+)_(frn|tlu)", r"\1/\2"),
    (r"unet/((?:u?conv|up)\d+)", r"\1/conv"),
    (r"encoder/(down\d)", r"\1/conv1"),
    (r"\w+/(res\d)_(conv\d)", r"\1/\2"),
    (r"\w+/up(\d)", r"upscale\1/conv1"),
    (r"\w+/mask_up(\d)", r"upscalem\1/conv1"),
    (r"\w+/mask_output", "out_convm"),
    (r"\w+/output(?:/corner0)?", "out_conv"),
    (r"\w+/output/corner(\d)", r"out_conv\1"),
    (r"\w+/(dense\d)", r"\1"),
]


class Stored(NamedTuple):
    file: str
    scope: str
    key: str
    """Without the closing `:0`."""
    color_axis: int | None

    def to_rgb(self, array: np.ndarray) -> np.ndarray:
        """DeepFaceLab's networks read and draw BGR. This is its own inverse."""
        return array if self.color_axis is None else np.flip(array, self.color_axis)


def stored_as(path: str, family: str, deep_encoder: bool) -> Stored:
    layer, _, variable = path.rpartition("/")
    network = layer.partition("/")[0]
    file, scope = (_FILES | {"gan": ("GAN", "GAN" if family == "amp" else "D_src")}).get(network, (network, network))
    name = next(match.expand(theirs) for ours, theirs in _LAYERS if (match := re.fullmatch(ours, layer)))
    if network == "encoder" and not deep_encoder:
        name = f"down1/downs_{int(layer[-1]) - 1}/conv1"
    reads_color = path in ("encoder/down1/kernel", "gan/input/kernel", "unet/conv01/kernel")
    draws_color = re.match(r"decoder\w*/output/", path)
    return Stored(
        file, scope, f"{name}/{_VARIABLES.get(variable, variable)}", 2 if reads_color else -1 if draws_color else None
    )
