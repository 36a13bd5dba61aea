"""Pretrained weights, from a model hub or a file."""

from pathlib import Path

import numpy as np

from dfkeras.errors import DFKerasError, import_extra


def read_pretrained(source: str) -> dict[str, np.ndarray]:
    """The arrays of a .safetensors file, or of the Hugging Face model with this name."""
    reader, path = import_extra("safetensors.numpy", "hub"), Path(source).expanduser()
    try:
        if not path.is_file():
            path = import_extra("huggingface_hub", "hub").hf_hub_download(source, "model.safetensors")
        return dict(reader.load_file(path))
    except Exception as error:  # the hub and its HTTP client have many kinds of their own
        raise DFKerasError(f"Could not load the pretrained network {source!r}: {error}") from error
