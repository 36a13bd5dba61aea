"""Following faces from frame to frame, and steadying their landmarks."""

import collections
import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import cv2
import numpy as np

from dfkeras.faces import geometry
from dfkeras.faces.appearance import Look
from dfkeras.faces.detection import FaceFinder, Region, is_apart
from dfkeras.faces.linking import Candidate, Linker
from dfkeras.faces.shots import CutDetector
from dfkeras.faces.source import Sequence, Stills
from dfkeras.media.footage import Frame

STEADY_RADIUS = 6
"""Frames on each side that a frame's landmarks are averaged with."""
_SEARCH_EVERY, _SMALL_FACES_EVERY = 3, 12
_FLOW_SIZE = 160


@dataclasses.dataclass
class Sighting:
    """One face in one frame."""

    track: int
    """Counts from 0 in order of appearance. A track ends at a cut; in stills, every face has its own."""
    landmarks: np.ndarray
    region: Region
    look: Look
    stretch: int = 0
    """The frame since which it has been followed without a break."""
    travel: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros((68, 2)))
    """How far optical flow has carried each landmark since then."""
    stored_number: int | None = None
    """For a face from a faceset, the number that its file name ends in."""

    @property
    def number(self) -> int:
        """The track as the user knows it."""
        return self.track if self.stored_number is None else self.stored_number


@dataclasses.dataclass
class Scene:
    frame: Frame
    sightings: list[Sighting]
    starts_shot: bool = False
    """Whether these are the first faces since a cut."""
    passed_over: list[Sighting] = dataclasses.field(default_factory=list)
    """The faces that a `Chooser` has taken out of `sightings`."""


def find_faces(footage: Stills | Sequence, frames: Iterable[Frame], first_track: int = 0) -> Iterator[Scene]:
    """The faces in these frames of `footage`: tracked and steadied in a sequence, searched afresh in each still."""
    if isinstance(footage, Stills):
        return _search_each(frames, first_track)
    return steady(Tracker(first_track).follow(frames))


def _search_each(frames: Iterable[Frame], first_track: int) -> Iterator[Scene]:
    finder, tracks = FaceFinder(), itertools.count(first_track)
    for frame in frames:
        image = frame.rgb8()
        sightings = [
            Sighting(next(tracks), landmarks, region, Look(image, landmarks), frame.index)
            for landmarks, region in finder.search(image)
        ]
        yield Scene(frame, sightings, starts_shot=True)


class _Found(NamedTuple):
    landmarks: np.ndarray
    candidate: Candidate
    travel: np.ndarray | None = None
    """Known if it was followed from the frame before."""


class Tracker:
    """Turns consecutive frames into scenes."""

    def __init__(self, first_track: int = 0) -> None:
        self._finder, self._cuts, self._linker = FaceFinder(), CutDetector(), Linker(first_track)

    def follow(self, frames: Iterable[Frame]) -> Iterator[Scene]:
        previous = np.zeros(0)
        sightings: list[Sighting] = []
        for frame in frames:
            image = frame.rgb8()
            self._cuts.see(image)
            before = sightings if previous.shape == image.shape else []
            followed = self._follow_each(previous, image, before)
            faces = followed + self._newcomers(frame.index, image, followed, is_one_lost=len(followed) < len(before))
            starts_shot = bool(faces) and self._cuts.starts_shot(
                self._linker.any_carries_on([face.candidate for face in faces])
            )
            if starts_shot:
                self._linker.end_tracks()
                if followed:  # from regions of the shot before, which would bias their landmarks
                    faces = self._newcomers(frame.index, image, [], is_one_lost=True)
            sightings = self._linked(frame.index, faces, before)
            previous = image
            yield Scene(frame, sightings, starts_shot)

    def _follow_each(self, previous: np.ndarray, image: np.ndarray, before: list[Sighting]) -> list[_Found]:
        faces: list[_Found] = []
        for old in before:
            flow = _flow(previous, image, old)
            # The landmarks lean with the face's place in its region, so the region moves with the face.
            moved = old.region._replace(centre=old.region.centre + complex(*np.median(flow[17:], axis=0)))
            found = self._finder.locate(image, moved)
            if found is None:
                continue
            landmarks, region = found
            if is_apart(region, [face.candidate.region for face in faces]):
                candidate = Candidate(region, Look(image, landmarks), old.track)
                faces.append(_Found(landmarks, candidate, old.travel + flow))
        return faces

    def _newcomers(self, index: int, image: np.ndarray, followed: list[_Found], is_one_lost: bool) -> list[_Found]:
        is_thorough = is_one_lost or self._cuts.is_jump or index % _SMALL_FACES_EVERY == 0
        if followed and not is_thorough and index % _SEARCH_EVERY != 0:
            return []
        known = [face.candidate.region for face in followed]
        return [
            _Found(landmarks, Candidate(region, Look(image, landmarks)))
            for landmarks, region in self._finder.search(image, small_faces=is_thorough, known=known)
        ]

    def _linked(self, index: int, faces: list[_Found], before: list[Sighting]) -> list[Sighting]:
        stretches = {old.track: old.stretch for old in before}
        tracks = self._linker.link(index, [face.candidate for face in faces])
        sightings = []
        for track, (landmarks, candidate, travel) in zip(tracks, faces, strict=True):
            sighting = Sighting(track, landmarks, candidate.region, candidate.look, stretch=index)
            # A jolt may be a jump cut: the track goes on, but nothing is averaged across it.
            if travel is not None and track == candidate.followed_from and not self._cuts.is_jolt:
                sighting.stretch, sighting.travel = stretches[track], travel
            sightings.append(sighting)
        return sightings


def _flow(previous: np.ndarray, image: np.ndarray, old: Sighting) -> np.ndarray:
    """How each landmark's surroundings moved, which is far more precise than where the landmark is."""
    matrix = old.region.matrix(_FLOW_SIZE)
    patches = [cv2.cvtColor(geometry.crop(each, matrix, _FLOW_SIZE), cv2.COLOR_RGB2GRAY) for each in (previous, image)]
    start = np.asarray(geometry.transform_points(matrix, old.landmarks), "float32")
    end, _, _ = cv2.calcOpticalFlowPyrLK(*patches, start, None, winSize=(21, 21), maxLevel=2)
    flow = (end - start) @ np.linalg.inv(matrix[:, :2]).T
    return np.where(np.abs(flow) > 1e-3, flow, 0)  # so that a still stays exactly still


def steady(scenes: Iterable[Scene]) -> Iterator[Scene]:
    """Average each landmark with its neighbours in time, carried here by the flow.

    The window looks as far ahead as behind, so there is no lag, and it stays within one stretch.
    """
    window: collections.deque[Scene | None] = collections.deque([None] * STEADY_RADIUS, 2 * STEADY_RADIUS + 1)
    for arriving in itertools.chain(scenes, [None] * STEADY_RADIUS):
        window.append(arriving)
        if len(window) == window.maxlen and (scene := window[STEADY_RADIUS]):
            yield dataclasses.replace(scene, sightings=[_steadied(each, window) for each in scene.sightings])


def _steadied(sighting: Sighting, window: Iterable[Scene | None]) -> Sighting:
    total, weights = np.zeros((68, 2)), np.zeros((68, 1))
    for lag, scene in enumerate(window, start=-STEADY_RADIUS):
        for other in scene.sightings if scene else []:
            if (other.track, other.stretch) == (sighting.track, sighting.stretch):
                offset = other.landmarks + sighting.travel - other.travel - sighting.landmarks
                # Where flow and landmarks disagree, as in a blink or a jump cut, the neighbour has no say.
                disagreement = np.sum(offset**2, axis=1, keepdims=True) / (0.015 * sighting.region.side) ** 2
                weight = np.exp(-(disagreement + (lag / 4) ** 2) / 2)
                total, weights = total + weight * offset, weights + weight
    return dataclasses.replace(sighting, landmarks=sighting.landmarks + total / weights)
