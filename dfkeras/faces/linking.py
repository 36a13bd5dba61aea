"""Deciding which track each face of a frame belongs to."""

import collections
import dataclasses
import statistics
from typing import NamedTuple

from dfkeras.faces.appearance import ALIKE, NEARLY_EQUAL, Appearance, Look
from dfkeras.faces.detection import Region

SAME_PLACE = 0.8
"""Regions nearer than this, in face widths, may be one face at two moments."""

_REMEMBER_FRAMES = 50
_FOLLOWED_LIMIT = 1.5 * ALIKE  # a face that was never out of sight gets the benefit of the doubt
_ABRUPT = 2  # times a track's usual change
_STEPS_REMEMBERED = 9
_SMALL_FACE = 100  # pixels


class Candidate(NamedTuple):
    """A face that has yet to be given its track."""

    region: Region
    look: Look
    followed_from: int | None = None
    """The track of the frame before that led to it."""


@dataclasses.dataclass
class _Track:
    last_seen: int
    region: Region
    appearance: Appearance
    steps: collections.deque[float] = dataclasses.field(
        default_factory=lambda: collections.deque(maxlen=_STEPS_REMEMBERED)
    )
    """How much its look has lately changed from frame to frame."""

    def is_abrupt(self, step: float) -> bool:
        """A small face in heavy grain looks new in every frame, so the limit rises with its usual change."""
        if not self.steps:
            return step >= _FOLLOWED_LIMIT and self.region.side >= _SMALL_FACE
        return step >= max(_FOLLOWED_LIMIT, _ABRUPT * statistics.median(self.steps))


class Linker:
    """A face continues a track only if it is where that was and looks as that did.

    Place alone would hand a track to whoever steps in front of its owner.

    Args:
        trust_following: let a followed face keep its track however its look changes, unless another fits better.
    """

    def __init__(self, first_track: int = 0, trust_following: bool = False) -> None:
        self._next_track = first_track
        self._trust_following = trust_following
        self._tracks: dict[int, _Track] = {}

    def end_tracks(self) -> None:
        self._tracks = {}

    def any_carries_on(self, faces: list[Candidate]) -> bool:
        """Whether one of these is, beyond doubt, a face seen lately."""
        return any(
            face.region.distance(track.region) < SAME_PLACE and track.appearance.distance(face.look) < NEARLY_EQUAL
            for face in faces
            for track in self._tracks.values()
        )

    def link(self, frame_index: int, faces: list[Candidate]) -> list[int]:
        """The track of each face. New tracks are numbered in the order of `faces`."""
        self._tracks = {
            number: track for number, track in self._tracks.items() if frame_index - track.last_seen <= _REMEMBER_FRAMES
        }
        numbers: dict[int, int] = {}
        for _, position, number in sorted(self._possible_links(faces)):
            if position not in numbers and number not in numbers.values():
                numbers[position] = number
        for position, face in enumerate(faces):
            if position in numbers:
                track = self._tracks[numbers[position]]
                track.last_seen, track.region = frame_index, face.region
                if numbers[position] == face.followed_from:
                    track.steps.append(track.appearance.distance(face.look))
                track.appearance.add(face.look)
            else:
                numbers[position] = self._next_track
                self._tracks[self._next_track] = _Track(frame_index, face.region, Appearance(face.look))
                self._next_track += 1
        return [numbers[position] for position in range(len(faces))]

    def _possible_links(self, faces: list[Candidate]) -> list[tuple[float, int, int]]:
        """The cost, the face's position and the track of each."""
        links = []
        for position, face in enumerate(faces):
            for number, track in self._tracks.items():
                is_followed = number == face.followed_from
                apart = face.region.distance(track.region)
                if not is_followed and apart >= SAME_PLACE:
                    continue
                distance = track.appearance.distance(face.look)
                if not is_followed or (track.is_abrupt(distance) and not self._trust_following):
                    distance = track.appearance.careful_distance(face.look)
                    if distance >= ALIKE:
                        continue
                links.append((distance + apart, position, number))
        return links
