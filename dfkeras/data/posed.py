"""Aligned faces with their poses and landmarks."""

from pathlib import Path

import numpy as np

from dfkeras.data.augmenting import Augmenter
from dfkeras.data.cache import DecodeCache, Layers, UnreadablePicture
from dfkeras.data.facesets import training_faces
from dfkeras.data.pose_table import PoseTable
from dfkeras.data.samples import Samples, split, spread
from dfkeras.errors import DFKerasError
from dfkeras.faces import Face, geometry
from dfkeras.settings.data import FaceDataSettings
from dfkeras.settings.experimental import FaceModelSettings


def yaw_and_pitch(face: Face) -> tuple[float, float]:
    """In degrees, from the landmarks. Positive yaw is towards the right of the picture."""
    pitch, yaw, _ = np.degrees(face.pose).tolist()
    return -yaw, pitch


class PosedFaces(Samples):
    """The faces of several sets, numbered through, with the `people`, `poses` and `landmarks` of each."""

    def __init__(self, data: FaceDataSettings, settings: FaceModelSettings, seed: int) -> None:
        self.settings, self.seed, self.augment = settings, seed, Augmenter(data.augment)
        facesets = [(each, training_faces(each, settings.face_type, 2 * settings.resolution)) for each in data.faces]
        folders = {_folder(location, entry.person) for location, faces in facesets for entry in faces.entries}
        table = PoseTable(Path(data.poses), folders) if data.poses else None
        self._places, people, poses, landmarks = [], [], [], []
        for location, faces in facesets:
            for index, face in faces.readable(decode=False):
                self._places.append((faces, index))
                people.append(f"{location}/{face.person}")
                poses.append(table.pose_of(face, _folder(location, face.person)) if table else yaw_and_pitch(face))
                landmarks.append(
                    geometry.transform_points(face.matrix(settings.face_type, settings.resolution), face.landmarks)
                )
        self.people = np.unique(people, return_inverse=True)[1]
        self.poses, self.landmarks = np.asarray(poses, "float32"), np.asarray(landmarks, "float32")
        self.trained, self.held = split(len(people), data.hold_out, most_stretches=16)
        self._by_person = {person: self.trained[self.people[self.trained] == person] for person in set(self.people)}
        self._cache = DecodeCache(self._decode, data.cache_mb)
        self._stand_ins: dict[int, int] = {}

    def _decode(self, number: int) -> Layers:
        faces, index = self._places[number]
        face = faces[index]
        with faces.naming(index):
            return (face.reframe(face.image, self.settings.face_type, self.settings.resolution),)

    def image(self, number: int) -> np.ndarray:
        """A face that cannot be read is replaced by another, and so are its pose and landmarks."""
        try:
            return self._cache[self._stand_ins.get(number, int(number))][0]
        except UnreadablePicture:
            stand_in, (image,) = self._find_stand_in(number)
        self.poses[number] = self.poses[stand_in]
        self.landmarks[number] = self.landmarks[stand_in]
        self._stand_ins[number] = stand_in
        return image

    def _find_stand_in(self, number: int) -> tuple[int, Layers]:
        """A face from the same side of the split, and of the same person if any is left."""
        pool = self.held if number in self.held else self.trained
        same_person = pool[self.people[pool] == self.people[number]]
        try:
            return self._cache.find_readable(same_person, number % len(same_person))
        except DFKerasError:
            return self._cache.find_readable(pool, number % len(pool))

    def of_same_person(self, number: int, rng: np.random.Generator) -> int:
        others = self._by_person[self.people[number]]
        return int(rng.choice(others)) if len(others) else number

    def some(self, numbers: np.ndarray, most: int) -> list[int]:
        return spread(numbers, min(most, len(numbers)))


def _folder(location: str, person: str | None) -> Path:
    """Where a table of poses would say that a face is. A pack or a video counts as a folder of its name."""
    path = Path(location)
    return (path.with_suffix("") if path.is_file() else path) / (person or "")
