"""Which class a `model.type` means."""

import pkgutil
import sys
from pathlib import Path
from typing import Any

from dfkeras.errors import DFKerasError, suggest
from dfkeras.progress import import_quietly
from dfkeras.settings import experimental, experimental_swap, segmentation, swap, translation
from dfkeras.settings.base import ModelSettings

FAMILIES: dict[str, type[ModelSettings]] = {
    "saehd": swap.SAEHDSettings,
    "amp": swap.AMPSettings,
    "quick96": swap.Quick96Settings,
    "xseg": segmentation.XSegSettings,
    "fanseg": segmentation.FANSegSettings,
    "cyclegan": translation.CycleGANSettings,
    "unit": translation.UNITSettings,
    "munit": translation.MUNITSettings,
    "shared_content": translation.SharedContentSettings,
    "gdwct": translation.GDWCTSettings,
    "dcgan": translation.DCGANSettings,
    "head": experimental_swap.HeadSettings,
    "deep": experimental_swap.DeepSettings,
    "progressive": experimental_swap.ProgressiveSettings,
    "staged": experimental_swap.StagedSettings,
    "latent_pose": experimental_swap.LatentPoseSettings,
    "pose_disentangle": experimental.PoseDisentangleSettings,
    "landmarks": experimental.LandmarksSettings,
    "attention_classifier": experimental.AttentionClassifierSettings,
    "retrieval": experimental.RetrievalSettings,
}


def family_of(module: str, class_name: str) -> str:
    """The `model.type` of a class. A built-in one is known by its name, wherever it lived when it was saved."""
    if module.startswith("dfkeras."):
        for family in FAMILIES:
            if family.replace("_", "") == class_name.lower():
                return family
    return f"{module}:{class_name}"


def settings_class(family: str) -> type[ModelSettings]:
    return FAMILIES.get(family.lower()) or model_class(family).Settings


def model_class(family: str) -> Any:
    """A built-in family, or a user's class by its import path. This loads TensorFlow."""
    if family in FAMILIES:
        return getattr(import_quietly("dfkeras.models"), FAMILIES[family].__name__.removesuffix("Settings"))
    if "." not in family and ":" not in family:
        raise DFKerasError(f"model.type: {family!r} is not a family. {suggest(family, FAMILIES)}")
    base = import_quietly("dfkeras.training").Model
    # The working folder, never the run's: opening a stranger's run must not run a file inside it.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        found = pkgutil.resolve_name(family)
    except (ImportError, AttributeError, ValueError) as error:
        raise DFKerasError(f"model.type: cannot import {family!r}: {error}") from error
    if not (isinstance(found, type) and issubclass(found, base)):
        raise DFKerasError(f"model.type: {family!r} is not a subclass of dfkeras.training.Model.")
    return found
