"""Pictures inside a Jupyter notebook."""

from typing import Any

import numpy as np
from PIL import Image

from dfkeras.media.sheets import picture_sheet


def show(**rows: Any) -> Image.Image:
    """A sheet that a notebook displays. Each keyword is a caption, with its row of pictures."""
    columns = {caption: np.asarray(pictures) for caption, pictures in rows.items()}
    return Image.fromarray(picture_sheet(columns, least_width=96, across=True))
