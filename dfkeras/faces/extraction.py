"""From footage to a folder of aligned faces."""

import hashlib
import json
import logging
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from dfkeras.errors import DFKerasError, abridge
from dfkeras.faces import geometry
from dfkeras.faces.choosing import Chooser
from dfkeras.faces.detection import Region
from dfkeras.faces.drawn import drawn_faceset
from dfkeras.faces.face import Face
from dfkeras.faces.faceset import Faceset, NotAFaceset, open_faceset
from dfkeras.faces.tracking import Scene, Sighting, Tracker, steady
from dfkeras.files import PathLike, cache_folder, publishing, remove, write_text
from dfkeras.media.footage import Footage, Frame
from dfkeras.progress import with_progress
from dfkeras.settings.base import DRAWN_PREFIX
from dfkeras.settings.footage import ExtractSettings

log = logging.getLogger(__name__)

_RECORD = ".extraction.json"
_RECORD_EVERY = 100


def extract(source: PathLike, output: PathLike, **settings: Any) -> Faceset:
    """Write the faces of a video, a photo or a folder of photos as `<frame>_<track>.jpg`.

    The keywords are those of `ExtractSettings`. Run again, it carries on where it stopped.
    """
    footage, output, chosen = Footage(Path(source)), Path(output), ExtractSettings(**settings)
    job = _job(footage, chosen)
    record = _read_record(output)
    if record.get("job") != job:
        if output.exists() and (not output.is_dir() or any(output.glob("[!.]*"))):
            raise DFKerasError(
                f"{output} holds other files, or faces from other footage or settings. Choose a new folder."
            )
        record = {"job": job, "frame": 0, "next_track": 0, "remembered": {}, "chosen": [], "others": []}
    if not record.get("done"):
        _extract_from(footage, output, chosen, record)
    return open_faceset(output)


def load_faces(location: PathLike, face_type: str = "wf", drawn_size: int = 256) -> Faceset:
    """The faces of a faceset as they are; of footage, its main face, extracted once into the cache."""
    if str(location).startswith(DRAWN_PREFIX):
        return drawn_faceset(str(location).removeprefix(DRAWN_PREFIX), drawn_size)
    try:
        return open_faceset(location)
    except NotAFaceset:
        path = Path(location).expanduser().resolve()
    settings = ExtractSettings(face_type="head" if face_type == "head" else "wf", who="main")
    folder = cache_folder() / "faces" / _digest([str(path), settings.face_type])
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with filelock.FileLock(folder.with_suffix(".lock")):
        if _read_record(folder).get("job") != _job(Footage(path), settings):
            remove(folder)
        return extract(path, folder, **settings.model_dump())


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


def _job(footage: Footage, settings: ExtractSettings) -> str:
    return _digest([footage.fingerprint, settings.model_dump()])


def _read_record(folder: Path) -> dict[str, Any]:
    return json.loads((folder / _RECORD).read_bytes()) if (folder / _RECORD).is_file() else {}


def _extract_from(footage: Footage, output: Path, settings: ExtractSettings, record: dict[str, Any]) -> None:
    remembered = {
        int(track): (seen, Region(complex(x, y), *rest)) for track, (seen, x, y, *rest) in record["remembered"].items()
    }
    tracker, chooser = (
        Tracker(record["next_track"], remembered),
        Chooser(settings.who, record["chosen"], record["others"]),
    )
    log.info("Extracting faces from %s into %s", footage.path, output)
    write_text(output / _RECORD, json.dumps(record))

    def noted(scene: Scene) -> Scene:
        """Keep the record at the frame being written, which the tracker has run ahead of."""
        record["remembered"] = {
            str(each.track): [scene.frame.index, each.region.centre.real, each.region.centre.imag, *each.region[1:]]
            for each in scene.sightings
        }
        record["next_track"] = max([record["next_track"], *(each.track + 1 for each in scene.sightings)])
        return scene

    scenes = map(noted, steady(tracker.follow(footage.frames(record["frame"], skip_unreadable=True))))
    faceless, stems_repeat = [], len({path.stem.lower() for path in footage.files}) < len(footage.files)
    for scene in with_progress(chooser.filter(scenes), "Extracting", footage.count and footage.count - record["frame"]):
        frame = scene.frame
        faceless += [] if scene.sightings else [frame.name]
        for sighting in scene.sightings if frame.index % settings.every == 0 else []:
            face = align(frame, sighting, settings.face_type, settings.size)
            with publishing(output / (f"{frame.index + 1:05d}-" * stems_repeat + face.name), durable=False) as partial:
                partial.write_bytes(face.data)
        record["frame"] = frame.index + 1
        if record["frame"] % _RECORD_EVERY == 0:
            write_text(output / _RECORD, json.dumps(record))
    try:
        chooser.require_someone(footage.path, record["next_track"])
    except DFKerasError:
        (output / _RECORD).unlink()
        raise
    write_text(output / _RECORD, json.dumps(record | {"done": True}))
    if faceless:
        log.info("No face taken from %d frames%s", len(faceless), "" if footage.is_video else f": {abridge(faceless)}")
    if chooser.others and settings.who == "main":
        log.warning(
            "%s shows several people; the largest was taken. `dfkeras extract --who` chooses another.", footage.path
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
