"""From footage to a folder of aligned faces."""

import hashlib
import itertools
import json
import logging
from pathlib import Path
from typing import Any, Self

import numpy as np
import pydantic

from dfkeras.errors import DFKerasError, abridge
from dfkeras.faces import geometry
from dfkeras.faces.choosing import Chooser, reference_photo
from dfkeras.faces.face import Face
from dfkeras.faces.faceset import Faceset, open_faceset
from dfkeras.faces.source import Sequence, Stills, open_footage
from dfkeras.faces.tracking import Sighting, find_faces
from dfkeras.files import PathLike, publishing, write_text
from dfkeras.media.footage import Frame, is_deep
from dfkeras.outputs import Output
from dfkeras.progress import with_progress
from dfkeras.settings.checking import check
from dfkeras.settings.footage import ExtractSettings

log = logging.getLogger(__name__)

VERSION = 2
"""Raise it whenever the same footage would give other faces, so that cached ones are made again."""

_RECORD = ".extraction.json"
_RECORD_EVERY = 100


class Record(pydantic.BaseModel):
    """How far an extraction has come, kept beside its faces."""

    job: str
    """A digest of the footage and the settings."""
    version: int = 1
    frame: int = 0
    """The first frame whose faces are not written yet."""
    shot_start: int = 0
    first_track: int = 0
    """Where tracking can start again: the first frame and track of the latest shot that opens on a clear choice."""
    chosen: set[int] = set()
    """The tracks taken so far."""
    faces: int = 0
    face_bytes: int = 0
    done: bool = False

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        """None if the record is missing or damaged."""
        try:
            return cls.model_validate_json((folder / _RECORD).read_bytes())
        except (FileNotFoundError, NotADirectoryError, pydantic.ValidationError):
            return None

    def write(self, folder: Path) -> None:
        write_text(folder / _RECORD, self.model_dump_json())


def extract(source: PathLike, output: PathLike, **settings: Any) -> Faceset:
    """Write the faces of a video, a photo or a folder of photos as `<frame>_<track>.jpg`.

    The keywords are those of `ExtractSettings`. Run again, it carries on where it stopped.
    """
    checked = check(ExtractSettings, settings, "extract")
    footage = open_footage(source)
    folder = Path(output).expanduser().resolve()
    job = digest([footage.fingerprint, checked.model_dump()])
    is_empty = not folder.exists() or (folder.is_dir() and not any(folder.glob("[!.]*")))
    record = Record(job=job, version=VERSION) if is_empty else Record.read(folder)
    if record is None or record.job != job:
        raise DFKerasError(
            f"{folder} holds other files, or faces that its {_RECORD} does not show to be from this footage and "
            "these settings. Choose a new folder."
        )
    Output(folder, [footage.path, reference_photo(checked.who)], overwrite=True)  # for its checks alone
    if record.version == 1 and _version_1_went_wrong(footage, checked):
        raise DFKerasError(
            f"The faces in {folder} are from an earlier dfkeras, which misread such footage. Choose a new folder."
        )
    if not record.done:
        carry_on(footage, folder, checked, record)
    return open_faceset(folder)


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


def _version_1_went_wrong(footage: Stills | Sequence, settings: ExtractSettings) -> bool:
    """It gave deep video false colours, and could take the wrong person from photos."""
    if footage.is_video:
        return any(is_deep(frame.source.format) for frame in itertools.islice(footage.frames(), 1))
    return isinstance(footage, Stills) and len(footage.files) > 1 and settings.who != "all"


def carry_on(footage: Stills | Sequence, folder: Path, settings: ExtractSettings, record: Record) -> None:
    """Write the faces from `record.frame` on, keeping the record up to date."""
    chooser = Chooser(settings.who, footage)
    chooser.chosen = record.chosen
    log.info("Extracting faces from %s into %s", footage.path, folder)
    record.write(folder)
    # Who is who follows from all of a shot so far, so an interrupted one is tracked again from its start.
    frames = footage.frames(record.shot_start, skip_unreadable=True)
    scenes = chooser.filter(find_faces(footage, frames, record.first_track))
    depends_on_earlier_shots = settings.who == "main" and isinstance(footage, Sequence)
    stems_repeat = len({path.stem.lower() for path in footage.files}) < len(footage.files)
    faceless = []
    for scene in with_progress(scenes, "Extracting", footage.count and footage.count - record.shot_start):
        frame = scene.frame
        if scene.starts_shot and scene.sightings and not (depends_on_earlier_shots and scene.passed_over):
            record.shot_start = frame.index
            record.first_track = min(each.track for each in scene.sightings + scene.passed_over)
        if frame.index < record.frame:
            continue
        if not scene.sightings:
            faceless.append(frame.name)
        if frame.index % settings.every == 0:
            for sighting in scene.sightings:
                face = align(frame, sighting, settings.face_type, settings.size)
                name = f"{frame.index + 1:05d}-{face.name}" if stems_repeat else face.name
                with publishing(folder / name, durable=False) as partial:
                    partial.write_bytes(face.data)
                record.faces += 1
                record.face_bytes += len(face.data)
        record.frame = frame.index + 1
        if record.frame % _RECORD_EVERY == 0:
            record.write(folder)
    try:
        chooser.require_someone()
    except DFKerasError:
        (folder / _RECORD).unlink()
        raise
    record.done = True
    record.write(folder)
    if faceless:
        names = "" if footage.is_video else f": {abridge(faceless)}"
        log.info("No face taken from %d frames%s", len(faceless), names)
    if chooser.left and settings.who == "main":
        log.warning(
            "%s shows several people; the main one was taken. `dfkeras extract --who` chooses another.", footage.path
        )


def align(frame: Frame, sighting: Sighting, face_type: str, size: int | None) -> Face:
    points = sighting.landmarks
    if size is None:
        natural = 1 / geometry.scale_of(geometry.alignment(points, face_type, 1))
        size = int(np.clip(64 * np.ceil(natural / 64), 256, 1024))
    matrix = geometry.alignment(points, face_type, size)
    metadata = {
        "face_type": geometry.face_type_named(face_type).name,
        "landmarks": geometry.transform_points(matrix, points).tolist(),
        "source_filename": frame.name,
        "source_rect": [int(side) for side in (*points.min(axis=0), *points.max(axis=0))],
        "source_landmarks": points.tolist(),
        "image_to_face_mat": matrix,
    }
    name = f"{Path(frame.name).stem}_{sighting.track}.jpg"
    return Face.from_image(geometry.crop(frame.image, matrix, size)[..., :3], metadata, name)
