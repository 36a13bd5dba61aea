"""Where merged frames go. Each output gets its final name only when all of it is written."""

import contextlib
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from dfkeras.errors import DFKerasError
from dfkeras.faces import geometry
from dfkeras.files import publishing, refuse_existing, refuse_same
from dfkeras.media import to_uint8
from dfkeras.media.footage import Footage, Frame
from dfkeras.media.images import open_header, to_depth
from dfkeras.media.sheets import picture_sheet
from dfkeras.merge.compositing import Edit, Placement
from dfkeras.merge.labels import SIGNABLE, Signer
from dfkeras.merge.mattes import FINER
from dfkeras.merge.pictures import PICTURE_SUFFIXES, write_picture
from dfkeras.merge.video import VIDEO_SUFFIXES, VideoWriter, edited, from_picture
from dfkeras.settings.footage import MergeSettings

Write = Callable[[Frame, Edit, list[tuple[Placement, Any]]], None]
_OTHER_MEDIA = {".avi", ".webm", ".gif", ".m4v", ".mxf", ".wmv", ".mpg", ".ts", ".bmp", ".webp", ".dpx"}


class Outputs:
    """The merged footage, and the matte and patches if they are asked for. It checks all on creation."""

    def __init__(self, footage: Footage, path: Path, settings: MergeSettings, overwrite: bool) -> None:
        self.footage, self.settings = footage, settings
        chosen = {"merged": path, "matte": settings.matte, "patches": settings.patches}
        self.paths = {kind: Path(each).absolute() for kind, each in chosen.items() if each}
        if len(set(self.paths.values())) < len(self.paths):
            raise DFKerasError("The output, the matte and the patches each need a name of their own.")
        for kind, each in self.paths.items():
            refuse_same(footage.path, each)
            refuse_existing(each, overwrite)
            self._check(kind, each.suffix.lower(), each)
        has_keys = settings.certificate and settings.private_key
        self.signer = Signer(Path(str(settings.certificate)), Path(str(settings.private_key))) if has_keys else None

    def _check(self, kind: str, suffix: str, path: Path) -> None:
        settings, is_sheet = self.settings, self.settings.sheet and kind == "merged"
        one_frame = self.footage.count == 1 or (settings.frames and settings.frames[0] == settings.frames[1])
        is_file = suffix in VIDEO_SUFFIXES | PICTURE_SUFFIXES
        problems = {
            "should be .mp4, .mov or .mkv; a .png, .jpg, .tif or .exr; or a folder": suffix in _OTHER_MEDIA,
            "should be a picture, since sheet=true": is_sheet and suffix not in PICTURE_SUFFIXES,
            "should be a folder": (kind == "patches" and is_file) or (not is_file and path.is_file()),
            "holds one picture: name a folder or a video, or set frames=N": suffix in PICTURE_SUFFIXES
            and not (one_frame or is_sheet),
            "needs fps=, since pictures have no frame rate": suffix in VIDEO_SUFFIXES
            and not (self.footage.is_video or settings.fps),
            "cannot hold ProRes: use .mov": suffix == ".mp4" and settings.codec == "prores",
            "cannot be signed: C2PA covers .mp4, .mov, JPEG, PNG and TIFF": settings.certificate
            and (suffix if is_file else f".{settings.format}") not in SIGNABLE,
        }
        for problem in (problem for problem, applies in problems.items() if applies):
            raise DFKerasError(f"{path} {problem}.")

    @contextlib.contextmanager
    def opened(self) -> Iterator[list[Write]]:
        with contextlib.ExitStack() as stack:
            # All are finished before any is published.
            partials = {kind: stack.enter_context(publishing(path)) for kind, path in self.paths.items()}
            yield [stack.enter_context(self._writer(kind, partial)) for kind, partial in partials.items()]

    def _writer(self, kind: str, path: Path) -> contextlib.AbstractContextManager[Write]:
        if kind == "merged" and self.settings.sheet:
            return self._sheet(path)
        if path.suffix.lower() in VIDEO_SUFFIXES:
            return self._video(kind, path)
        if path.suffix.lower() not in PICTURE_SUFFIXES:
            path.mkdir()
        if kind == "patches":
            return contextlib.nullcontext(lambda frame, edit, _: self._write_patches(path, frame, edit))
        return contextlib.nullcontext(lambda frame, edit, swaps: self._write_frame(kind, path, frame, edit, swaps))

    def _picture(
        self, kind: str, frame: Frame, edit: Edit, swaps: list[tuple[Placement, Any]], depth: Any
    ) -> np.ndarray:
        if kind == "matte":
            return to_depth(edit.whole_matte(frame.image.shape), depth)
        if self.settings.mode == "raw-predict":
            return to_depth(swaps[0][1].face if swaps else np.zeros((self.resolution,) * 2 + (3,)), depth)
        return edit.applied_to(to_depth(frame.image, depth))

    resolution = 0
    """The model's, which raw-predict frames without a face are given."""

    def _depth(self, frame: Frame, path: Path) -> Any:
        bits = 16 if path.suffix.lower() == ".exr" else self.settings.bits
        return {8: np.uint8, 16: np.uint16, None: frame.image.dtype.type}[bits]

    def _write_frame(self, kind: str, path: Path, frame: Frame, edit: Edit, swaps: list[tuple[Placement, Any]]) -> None:
        path = path / Path(frame.name).with_suffix(f".{self.settings.format}") if path.is_dir() else path
        header = None if self.footage.is_video or kind == "matte" else open_header(frame.source.read_bytes())
        profile = header.info.get("icc_profile") if header and header.mode in ("RGB", "RGBA", "P") else None
        self._save(path, self._picture(kind, frame, edit, swaps, self._depth(frame, path)), profile)

    def _write_patches(self, folder: Path, frame: Frame, edit: Edit) -> None:
        for placement, patch in edit.patches:
            path = folder / f"{Path(frame.name).stem}_{placement.track}.{self.settings.format.replace('jpg', 'png')}"
            self._save(path, to_depth(patch, self._depth(frame, path)))
            matrix = cv2.invertAffineTransform(FINER * placement.paste_matrix)
            path.with_suffix(".json").write_text(json.dumps({"patch_to_frame": matrix.tolist()}))

    def _save(self, path: Path, image: np.ndarray, profile: bytes | None = None) -> None:
        if path.exists():
            raise DFKerasError(f"Two pictures in {self.footage.path} would both become {path.name}. Rename one.")
        write_picture(path, image, profile)
        if self.signer:
            self.signer.sign(path)

    @contextlib.contextmanager
    def _video(self, kind: str, path: Path) -> Iterator[Write]:
        settings = self.settings
        writer = VideoWriter(path, self.footage, settings.codec, settings.fps, kind == "merged", bool(settings.frames))

        def write(frame: Frame, edit: Edit, swaps: list[tuple[Placement, Any]]) -> None:
            if kind == "merged" and settings.mode != "raw-predict":
                writer.write(frame, edited(frame, edit))
            else:
                writer.write(frame, from_picture(self._picture(kind, frame, edit, swaps, self._depth(frame, path))))

        with contextlib.closing(writer):
            yield write
            writer.finish()
        if self.signer:
            self.signer.sign(path)

    @contextlib.contextmanager
    def _sheet(self, path: Path) -> Iterator[Write]:
        rows = []

        def write(frame: Frame, edit: Edit, swaps: list[tuple[Placement, Any]]) -> None:
            image = to_uint8(frame.image[..., :3])
            layers = (image, edit.applied_to(image), np.dstack([to_uint8(edit.whole_matte(image.shape))] * 3))
            for placement, _ in swaps:
                view = geometry.alignment(placement.landmarks, "whole_face", 320, 0.8)
                rows.append([geometry.crop(layer, view, 320, cv2.BORDER_CONSTANT) for layer in layers])

        yield write
        if not rows:
            raise DFKerasError("The frames chosen for the sheet show no face. Set frames= to some that do.")
        self._save(path, picture_sheet(dict(zip(("before", "after", "matte"), np.stack(rows, axis=1), strict=True))))
