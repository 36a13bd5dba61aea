"""Reading the files of one DeepFaceLab model."""

import dataclasses
import re
from pathlib import Path
from typing import Any, Self

from dfkeras.errors import DFKerasError, abridge
from dfkeras.faces.pickles import safe_load

MAX_FILE_BYTES = 8 * 2**30
_FAMILIES = {"SAEHD": "saehd", "AMP": "amp", "Quick96": "quick96", "XSeg": "xseg"}


@dataclasses.dataclass(frozen=True)
class ModelFolder:
    folder: Path
    prefix: str
    family: str

    @classmethod
    def find(cls, path: Path) -> Self:
        """The one model in a folder, or the model that a file belongs to."""
        if not path.exists():
            raise DFKerasError(f"{path} does not exist.")
        models = {}
        for file in sorted(path.glob("[!.]*")) if path.is_dir() else [path]:
            if match := re.fullmatch(r"(.+_(SAEHD|AMP|Quick96))_data\.dat|((XSeg))_(data\.dat|256\.npy)", file.name):
                models[match[1] or match[3]] = cls(file.parent, match[1] or match[3], _FAMILIES[match[2] or match[4]])
        if len(models) > 1:
            names = abridge([f"{prefix}_data.dat" for prefix in models])
            raise DFKerasError(f"{path} holds several models. Name one of these files instead: {names}.")
        if not models:
            raise DFKerasError(f"{path} holds no SAEHD, AMP, Quick96 or XSeg model: there is no *_data.dat of one.")
        return next(iter(models.values()))

    def path(self, part: str) -> Path:
        return self.folder / f"{self.prefix}_{part}{'.dat' if part == 'data' else '.npy'}"

    def read(self, part: str) -> dict[str, Any]:
        path = self.path(part)
        try:
            if not path.is_file():
                raise DFKerasError("missing")
            if path.stat().st_size > MAX_FILE_BYTES:
                raise DFKerasError(f"larger than the limit of {MAX_FILE_BYTES:,} bytes")
            with path.open("rb") as file:
                content = safe_load(file)
            if not isinstance(content, dict):
                raise DFKerasError("not a DeepFaceLab file")
        except DFKerasError as error:
            raise DFKerasError(f"{path}: {error}.") from error
        return content
