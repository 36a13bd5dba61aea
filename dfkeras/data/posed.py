"""Aligned faces with their poses and landmarks."""

from pathlib import Path, PurePosixPath

import numpy as np

from dfkeras.data.augmenting import Augmenter
from dfkeras.data.cache import DecodeCache, Layers
from dfkeras.data.samples import Samples, split, spread
from dfkeras.errors import DFKerasError
from dfkeras.faces import Face, geometry, load_faces
from dfkeras.settings.data import FaceDataSettings
from dfkeras.settings.experimental import FaceModelSettings
from dfkeras.stored import read_table


def yaw_and_pitch(face: Face) -> tuple[float, float]:
    """In degrees, from the landmarks. Positive yaw is towards the right of the picture."""
    pitch, yaw, _ = np.degrees(face.pose).tolist()
    return -yaw, pitch


class PosedFaces(Samples):
    """The faces of several sets, numbered through, with the `people`, `poses` and `landmarks` of each."""

    def __init__(self, data: FaceDataSettings, settings: FaceModelSettings, seed: int) -> None:
        self.settings, self.seed, self.augment = settings, seed, Augmenter(data.augment)
        labelled = _read_poses(Path(data.poses)) if data.poses else None
        self._places, people, poses, landmarks = [], [], [], []
        for location in data.faces:
            faces = load_faces(location, settings.face_type, 2 * settings.resolution)
            for index, face in faces.readable(decode=False):
                name = face.name if labelled and face.name in labelled else face.source_filename or face.name
                if labelled is not None and name not in labelled:
                    raise DFKerasError(f"{data.poses} has no row for {name} of {location}.")
                self._places.append((faces, index))
                people.append(f"{location}/{face.person}")
                poses.append(labelled[name] if labelled else yaw_and_pitch(face))
                landmarks.append(
                    geometry.transform_points(face.matrix(settings.face_type, settings.resolution), face.landmarks)
                )
        self.people = np.unique(people, return_inverse=True)[1]
        self.poses, self.landmarks = np.asarray(poses, "float32"), np.asarray(landmarks, "float32")
        self.trained, self.held = split(len(people), data.hold_out, most_stretches=16)
        self._by_person = {person: self.trained[self.people[self.trained] == person] for person in set(self.people)}
        self._cache = DecodeCache(self._decode, data.cache_mb)

    def _decode(self, number: int) -> Layers:
        faces, index = self._places[number]
        face = faces[index]
        with faces.naming(index):
            return (face.reframe(face.image, self.settings.face_type, self.settings.resolution),)

    def image(self, number: int) -> np.ndarray:
        return self._cache[int(number)][0]

    def of_same_person(self, number: int, rng: np.random.Generator) -> int:
        others = self._by_person[self.people[number]]
        return int(rng.choice(others)) if len(others) else number

    def some(self, numbers: np.ndarray, most: int) -> list[int]:
        return spread(numbers, min(most, len(numbers)))


def _read_poses(path: Path) -> dict[str, tuple[float, float]]:
    poses = {}
    for file, *angles in read_table(path, "file", "yaw", "pitch"):
        name = PurePosixPath(file.replace("\\", "/")).name
        try:
            yaw, pitch = map(float, angles)
        except ValueError:
            yaw = pitch = np.nan
        if not (abs(yaw) <= 180 and abs(pitch) <= 180) or name in poses:
            raise DFKerasError(f"{path}: {name} should have one row, with a yaw and a pitch in degrees, not {angles}.")
        poses[name] = (yaw, pitch)
    return poses
