"""DeepFaceLab's options as a config."""

import reprlib
from typing import Any

from dfkeras.config.families import FAMILIES
from dfkeras.errors import DFKerasError

# About DeepFaceLab's own window, files or device placement; or unused by it.
_WITHOUT_EFFECT = {
    "models_opt_on_gpu", "autobackup_hour", "write_preview_history", "random_flip", "learn_mask", "cpu_cap",
    "preview_samples", "preview_mf", "force_full_preview", "session_name", "maximum_n_backups",
}  # fmt: skip
_NEUTRAL = (False, "n", "none", "SSIM", None)
_MVE_AUGMENTATIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "random_blur": ("augment", {"MotionBlur": {"p": 0.5}}),
    "random_noise": ("augment", {"GaussNoise": {"std_range": [0.0, 0.06], "p": 0.5}}),
    "random_jpeg": ("augment", {"ImageCompression": {"quality_range": [50, 100], "p": 0.5}}),
    "random_downsample": ("augment", {"Downscale": {"scale_range": [0.25, 0.9], "p": 0.5}}),
    "random_shadow_src": ("augment_both", {"RandomShadow": {"shadow_roi": [0, 0, 1, 1], "p": 0.5}}),
}


def translate(family: str, stored: dict[str, Any], step: int) -> tuple[dict[str, Any], list[str]]:
    """The config's sections, and a line for each option that they cannot honour exactly."""
    notes = [
        f"{key}: not a plain value" for key, value in stored.items() if not isinstance(value, int | float | str | None)
    ]
    options: dict[str, Any] = {
        key: value
        for key, value in stored.items()
        if isinstance(value, int | float | str) and key not in _WITHOUT_EFFECT
    }
    model: dict[str, Any] = {"type": family}
    data: dict[str, Any] = {}
    target = options.pop("target_iter", 0)
    train = {"steps": target if isinstance(target, int) and target > step else step + 100_000}
    if "batch_size" in options:
        train["batch_size"] = options.pop("batch_size")

    if architecture := options.pop("archi", None):
        if architecture in ("dfhd", "liaehd"):
            raise DFKerasError(f"{architecture} is a network from early 2020 that DeepFaceLab itself no longer opens.")
        model["architecture"] = {"dfuhd": "df-u", "liaeuhd": "liae-u"}.get(architecture, architecture)
    if "mouth_prio" in options:  # the MVE fork has a switch for each
        eyes, mouth = options.pop("eyes_prio", False), options.pop("mouth_prio")
        options["eyes_mouth_prio"] = bool(eyes or mouth)
        notes += ["eyes_prio and mouth_prio differ; both now get priority"] * (bool(eyes) != bool(mouth))
    if str(architecture).startswith("liae"):
        options.pop("true_face_power", None)  # DeepFaceLab ignores it there
    for key in FAMILIES[family].model_fields.keys() & options.keys():
        model[key] = options.pop(key)

    optimizer: dict[str, Any] = {}
    if options.pop("lr_dropout", "n") in (True, "y", "cpu"):
        if model.get("pretrain"):
            notes.append("lr_dropout is off while pretraining; set optimizer.lr_dropout=0.7 when that ends")
        else:
            optimizer["lr_dropout"] = 0.7
    if options.pop("clipgrad", False):
        optimizer["clip_norm"] = 1.0
    if not options.pop("adabelief", True):
        optimizer["name"] = "rmsprop"
    if "lr" in options:
        optimizer["learning_rate"] = options.pop("lr")

    for key, (section, transform) in _MVE_AUGMENTATIONS.items():
        if options.pop(key, False):
            data.setdefault(section, []).append(transform)
            notes.append(f"{key}: approximated by {next(iter(transform))} in data.{section}")
    notes += [f"{key} = {reprlib.repr(value)}" for key, value in options.items() if value not in _NEUTRAL]
    return {"preset": "deepfacelab", "model": model, "data": data, "train": train, "optimizer": optimizer}, notes
