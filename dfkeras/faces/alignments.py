"""The faces that a faceset records for its footage, in place of a search."""

import collections
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dfkeras.faces.appearance import Look
from dfkeras.faces.detection import Region
from dfkeras.faces.faceset import open_faceset
from dfkeras.faces.linking import SAME_PLACE, Candidate, Linker
from dfkeras.faces.shots import CutDetector
from dfkeras.faces.source import Sequence, Stills
from dfkeras.faces.tracking import Scene, Sighting
from dfkeras.files import PathLike


class _StoredFace(NamedTuple):
    landmarks: np.ndarray
    region: Region
    number: int | None


class Alignments:
    """Each face's landmarks in its source frame.

    The number in a face's name is a track only if dfkeras wrote it: DeepFaceLab counts afresh in every frame, and
    its sort drops the number. So the faces are linked into tracks again here.
    """

    def __init__(self, location: PathLike) -> None:
        self._by_frame: dict[str, list[_StoredFace]] = collections.defaultdict(list)
        for _, face in open_faceset(location).readable(decode=False):
            landmarks = face.source_landmarks
            if landmarks is None or not isinstance(face.source_filename, str):
                continue
            region = Region(complex(*landmarks.mean(axis=0)), np.ptp(landmarks, axis=0).max(), 0)
            ending = re.search(r"_([0-9]+)$", Path(face.name).stem)
            number = int(ending[1]) if ending else None
            self._by_frame[_frame_key(face.source_filename)].append(_StoredFace(landmarks, region, number))

    @property
    def holds_one_person(self) -> bool:
        """Whether the choice was made when the faceset was: one face to a frame, and all of one track."""
        numbers = {face.number for faces in self._by_frame.values() for face in faces}
        return len(numbers) == 1 and all(len(faces) == 1 for faces in self._by_frame.values())

    def scenes(self, footage: Stills | Sequence) -> Iterator[Scene]:
        # Landmarks are corrected by hand in just those frames where a face looks least like itself.
        cuts, linker = CutDetector(), Linker(trust_following=True)
        sightings: list[Sighting] = []
        for frame in footage.frames():
            stored = self._by_frame.get(_frame_key(frame.name), [])
            candidates = [
                Candidate(face.region, Look(frame.image, face.landmarks), _followed_from(face, sightings))
                for face in stored
            ]
            cuts.see(frame.image)
            if isinstance(footage, Stills):
                starts_shot = True
            else:
                starts_shot = bool(stored) and cuts.starts_shot(linker.any_carries_on(candidates))
            if starts_shot:
                linker.end_tracks()
            tracks = linker.link(frame.index, candidates)
            sightings = [
                Sighting(track, face.landmarks, face.region, candidate.look, stored_number=face.number)
                for track, face, candidate in zip(tracks, stored, candidates, strict=True)
            ]
            yield Scene(frame, sightings, starts_shot)


def _followed_from(face: _StoredFace, before: list[Sighting]) -> int | None:
    for old in before:
        if old.stored_number == face.number and face.region.distance(old.region) < SAME_PLACE:
            return old.track
    return None


def _frame_key(name: str) -> str:
    return Path(name).stem.lstrip("0")
