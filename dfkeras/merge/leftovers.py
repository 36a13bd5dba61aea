"""What an earlier merge has left in a folder that a new one writes to."""

import re
from pathlib import Path

from dfkeras.merge.labels import is_labelled
from dfkeras.merge.pictures import PICTURE_SUFFIXES

MATRIX_KEY = "patch_to_frame"


def earlier_frames(folder: Path) -> dict[Path, str]:
    """The merged pictures or mattes, each with the name of its frame. The user's own pictures have no label."""
    pictures = (path for path in folder.glob("[!.]*") if path.suffix.lower() in PICTURE_SUFFIXES)
    return {path: path.stem for path in pictures if path.is_file() and is_labelled(path)}


def earlier_patches(folder: Path) -> dict[Path, str]:
    """The patches and their matrices, each with the name of its frame."""
    patches = {}
    for picture in earlier_frames(folder):
        match, matrix = re.fullmatch(r"(.+)_\d+", picture.stem), picture.with_suffix(".json")
        if match and matrix.is_file() and MATRIX_KEY.encode() in matrix.read_bytes():
            patches[picture] = match[1]
            patches[matrix] = match[1]
    return patches
