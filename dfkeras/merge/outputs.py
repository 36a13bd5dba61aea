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
from dfkeras.files import naming_full_disk
from dfkeras.media import to_uint8
from dfkeras.media.footage import Footage, Frame
from dfkeras.media.images import open_header, to_depth
from dfkeras.media.sheets import picture_sheet
from dfkeras.merge.compositing import Edit, Placement
from dfkeras.merge.labels import SIGNABLE, Signer
from dfkeras.merge.leftovers import MATRIX_KEY, earlier_frames, earlier_patches
from dfkeras.merge.mattes import FINER
from dfkeras.merge.pictures import PICTURE_SUFFIXES, write_picture
from dfkeras.merge.video import VideoWriter, edited, from_picture
from dfkeras.outputs import VIDEO_SUFFIXES, Output
from dfkeras.settings.footage import MergeSettings

Write = Callable[[Frame, Edit, list[tuple[Placement, Any]]], None]
_OTHER_MEDIA = {".avi", ".webm", ".gif", ".m4v", ".mxf", ".wmv", ".mpg", ".ts", ".bmp", ".webp", ".dpx"}


class Outputs:
    """The merged footage, and the matte and patches if they are asked for. It checks all on creation.

    `run` is where the model comes from, which no output may replace.
    """

    def __init__(
        self, footage: Footage, path: Path, settings: MergeSettings, overwrite: bool, run: object = None
    ) -> None:
        self.footage, self.settings = footage, settings
        inputs = [
            run,
            footage.path,
            settings.alignments,
            settings.segmenter,
            settings.certificate,
            settings.private_key,
        ]
        if settings.who not in ("all", "main"):
            inputs.append(settings.who)
        self._outputs: dict[str, Output] = {}
        for kind, each in {"merged": path, "matte": settings.matte, "patches": settings.patches}.items():
            if each:
                self._outputs[kind] = Output(each, inputs, overwrite, others=self._outputs.values())
                self._check(kind, self._outputs[kind].path)
        self._earlier = {
            kind: earlier_patches(output.path) if kind == "patches" else earlier_frames(output.path)
            for kind, output in self._outputs.items()
        }
        self._written_frames: set[str] = set()
        if planned := self._planned_frames():
            self._refuse_leftovers(planned)
        has_keys = settings.certificate and settings.private_key
        self.signer = Signer(Path(str(settings.certificate)), Path(str(settings.private_key))) if has_keys else None

    @property
    def _is_one_frame(self) -> bool:
        frames = self.settings.frames
        return self.footage.count == 1 or (frames is not None and frames[0] == frames[1])

    def _check(self, kind: str, path: Path) -> None:
        settings, suffix = self.settings, path.suffix.lower()
        is_sheet = settings.sheet and kind == "merged"
        is_file = suffix in VIDEO_SUFFIXES | PICTURE_SUFFIXES
        if suffix in _OTHER_MEDIA:
            raise DFKerasError(f"{path} should be .mp4, .mov or .mkv; a .png, .jpg, .tif or .exr; or a folder.")
        if is_sheet and suffix not in PICTURE_SUFFIXES:
            raise DFKerasError(f"{path} should be a picture, since sheet=true.")
        if (kind == "patches" and is_file) or (not is_file and path.is_file()):
            raise DFKerasError(f"{path} should be a folder.")
        if is_file and path.is_dir():
            raise DFKerasError(f"{path} is a folder. Choose another name for the file.")
        if suffix in PICTURE_SUFFIXES and not (self._is_one_frame or is_sheet):
            raise DFKerasError(f"{path} holds one picture: name a folder or a video, or set frames=N.")
        if suffix in VIDEO_SUFFIXES and not (self.footage.is_video or settings.fps):
            raise DFKerasError(f"{path} needs fps=, since pictures have no frame rate.")
        if suffix == ".mp4" and settings.codec == "prores":
            raise DFKerasError(f"{path} cannot hold ProRes: use .mov.")
        if settings.certificate and (suffix if is_file else f".{settings.format}") not in SIGNABLE:
            raise DFKerasError(f"{path} cannot be signed: C2PA covers .mp4, .mov, JPEG, PNG and TIFF.")

    def _planned_frames(self) -> set[str]:
        """The names of the frames to be merged, so as to refuse before the work. Empty if they are not known."""
        first, last = self.settings.frames or (1, self.footage.count or 0)
        if not self.footage.is_video:
            return {path.stem for path in self.footage.files[first - 1 : last]}
        if not self.footage.count:
            return set()
        return {f"{number:05d}" for number in range(first, min(last, self.footage.count) + 1)}

    def _refuse_leftovers(self, frames: set[str]) -> None:
        """A folder holds the results of one merge. Only a single frame may be redone among the others."""
        for kind, earlier in self._earlier.items():
            is_redo = self._is_one_frame and (self.settings.frames is not None or frames <= set(earlier.values()))
            leftovers = []
            for path, frame in earlier.items():
                if frame in frames:
                    stays = kind != "patches" and path.suffix != f".{self.settings.format}"
                else:
                    stays = not is_redo
                if stays:
                    leftovers.append(path)
            self._outputs[kind].refuse_leftovers(leftovers)

    @contextlib.contextmanager
    def opened(self) -> Iterator[list[Write]]:
        with contextlib.ExitStack() as publishing:
            partials = {kind: publishing.enter_context(output.publishing()) for kind, output in self._outputs.items()}
            with contextlib.ExitStack() as writing:  # all are finished before any is published
                yield [writing.enter_context(self._tracked_writer(kind, partial)) for kind, partial in partials.items()]
            self._refuse_leftovers(self._written_frames)
            dropped = self._dropped_patches(partials["patches"]) if "patches" in partials else []
        for path in dropped:
            path.unlink(missing_ok=True)

    def _dropped_patches(self, new_folder: Path) -> list[Path]:
        """A frame's new patches replace all of its old ones, also those of a person who is no longer chosen."""
        return [
            path
            for path, frame in self._earlier["patches"].items()
            if frame in self._written_frames and not (new_folder / path.name).exists()
        ]

    @contextlib.contextmanager
    def _tracked_writer(self, kind: str, partial: Path) -> Iterator[Write]:
        """The outputs may be on different disks, so each puts its own name to a failure."""
        path = self._outputs[kind].path
        with naming_full_disk(path), self._writer(kind, partial) as write:

            def tracked(frame: Frame, edit: Edit, swaps: list[tuple[Placement, Any]]) -> None:
                with naming_full_disk(path):
                    write(frame, edit, swaps)
                self._written_frames.add(Path(frame.name).stem)

            yield tracked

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
            path.with_suffix(".json").write_text(json.dumps({MATRIX_KEY: matrix.tolist()}))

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
