"""Following faces from frame to frame, and steadying their landmarks."""

import collections
import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import cv2
import numpy as np

from dfkeras.faces import geometry
from dfkeras.faces.detection import FaceFinder, Region
from dfkeras.media.footage import Frame
from dfkeras.media.images import to_uint8

STEADY_RADIUS = 6
"""Frames on each side that a frame's landmarks are averaged with."""
_SEARCH_EVERY, _SMALL_FACES_EVERY = 3, 12
_REMEMBER_FRAMES = 50
_FLOW_SIZE = 160


@dataclasses.dataclass
class Sighting:
    """One face in one frame."""

    track: int
    """Counts from 0 in order of appearance. A track ends at a cut."""
    landmarks: np.ndarray
    region: Region
    stretch: int = 0
    """The frame since which it has been followed without a break."""
    travel: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros((68, 2)))
    """How far optical flow has carried each landmark since then."""


@dataclasses.dataclass
class Scene:
    frame: Frame
    sightings: list[Sighting]
    starts_shot: bool = False


class Tracker:
    """Turns frames into scenes. Unrelated photos look like cuts, so each is searched afresh."""

    def __init__(self, next_track: int = 0, remembered: dict[int, tuple[int, Region]] | None = None) -> None:
        self.finder = FaceFinder()
        self.next_track = next_track
        self.remembered = remembered or {}
        """When and where each recent track was last seen."""

    def follow(self, frames: Iterable[Frame]) -> Iterator[Scene]:
        previous, thumbnail, change = None, np.zeros(0), 0.0
        sightings: list[Sighting] = []
        for frame in frames:
            image = np.ascontiguousarray(to_uint8(frame.image[..., :3]))
            last_thumbnail, thumbnail = (
                thumbnail,
                cv2.resize(cv2.resize(image, (256, 256)), (32, 32), interpolation=cv2.INTER_AREA),
            )
            cut = not self.remembered
            if previous is not None:
                last_change, change = change, float(cv2.absdiff(thumbnail, last_thumbnail).mean()) / 255
                is_jump = change > min(0.15, 0.04 + 3 * last_change)
                cut = previous.shape != image.shape or (is_jump and not self._carries_on(previous, image, sightings))
                if change > 0.004 + 4 * last_change:  # perhaps a jump cut: keep the tracks, but average nothing across
                    sightings = [dataclasses.replace(each, stretch=frame.index) for each in sightings]
            if cut:
                sightings, self.remembered = [], {}
            sightings = self._update(frame.index, image, previous, sightings, cut)
            previous = image
            yield Scene(frame, sightings, cut)

    def _carries_on(self, previous: np.ndarray, image: np.ndarray, before: list[Sighting]) -> bool:
        """Whether a face still looks the same, so that a jump in the picture is a whip pan or a passer-by."""
        for old in before:
            if found := self.finder.locate(image, old.region):
                pairs = ((previous, old.landmarks), (image, found[0]))
                views = [geometry.crop(each, geometry.alignment(points, "h", 24), 24) for each, points in pairs]
                if cv2.absdiff(*views).mean() < 10:
                    return True
        return False

    def _update(
        self, index: int, image: np.ndarray, previous: np.ndarray | None, before: list[Sighting], cut: bool
    ) -> list[Sighting]:
        now: list[Sighting] = []

        def is_new(region: Region) -> bool:
            return all(region.distance(other.region) > 0.6 for other in now)

        for old in before if previous is not None else []:
            flow = _flow(previous, image, old)
            # The landmarks lean with the face's place in its region, so the region moves with the face.
            moved = old.region._replace(centre=old.region.centre + complex(*np.median(flow[17:], axis=0)))
            if (found := self.finder.locate(image, moved)) and is_new(found[1]):
                now.append(Sighting(old.track, *found, old.stretch, old.travel + flow))
        lost = len(now) < len(before)
        if not now or lost or index % _SEARCH_EVERY == 0:
            thorough = cut or lost or previous is None or index % _SMALL_FACES_EVERY == 0
            regions = self.finder.detect(image, small_faces=thorough)
            for region in sorted(regions, key=lambda region: region.centre.real):
                if is_new(region) and (found := self.finder.locate(image, region)) and is_new(found[1]):
                    now.append(Sighting(self._track_for(found[1], now), *found, index))
        recent = {track: seen for track, seen in self.remembered.items() if index - seen[0] < _REMEMBER_FRAMES}
        self.remembered = recent | {each.track: (index, each.region) for each in now}
        return now

    def _track_for(self, region: Region, taken: list[Sighting]) -> int:
        """A face that comes back where one was lost is the same face."""
        free = set(self.remembered) - {each.track for each in taken}
        distance, track = min(((region.distance(self.remembered[each][1]), each) for each in free), default=(9, 0))
        if distance < 0.8:
            return track
        self.next_track += 1
        return self.next_track - 1


def _flow(previous: Any, image: np.ndarray, old: Sighting) -> np.ndarray:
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
