"""Train face-swap autoencoders, face segmenters and image translators with Keras 3.

Subpackages load on first use, so that importing dfkeras does not import TensorFlow.
"""

import importlib
import os
from typing import Any

from dfkeras.errors import DFKerasError

__all__ = ["DFKerasError", "__version__"]
__version__ = "0.1.0"

# These libraries read their switches once, on import. TensorFlow leaves oneDNN off on many
# processors where it is several times faster.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"

_WITH_TENSORFLOW = {"callbacks", "data", "models", "optimizers", "training"}
_SUBPACKAGES = {
    "config",
    "faces",
    "interop",
    "layers",
    "losses",
    "media",
    "merge",
    "notebook",
    "ops",
    "runs",
    "settings",
}
_FROM_RUNS = {"evaluate": "entry", "fit": "entry", "load": "entry", "predict": "predicting"}


def __getattr__(name: str) -> Any:
    if name in _WITH_TENSORFLOW:
        return importlib.import_module("dfkeras.progress").import_quietly(f"dfkeras.{name}")
    if name in _SUBPACKAGES:
        return importlib.import_module(f"dfkeras.{name}")
    if name in _FROM_RUNS:
        return getattr(importlib.import_module(f"dfkeras.runs.{_FROM_RUNS[name]}"), name)
    raise AttributeError(f"module 'dfkeras' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*__all__, *_WITH_TENSORFLOW, *_SUBPACKAGES, *_FROM_RUNS})
