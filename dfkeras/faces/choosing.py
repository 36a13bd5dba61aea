"""Which of the people in footage to use. When in doubt, a face is left alone."""

import collections
import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator
from pathlib import Path

from dfkeras.errors import DFKerasError
from dfkeras.faces import geometry, identity
from dfkeras.faces.appearance import ALIKE, NEARLY_EQUAL, Appearance
from dfkeras.faces.linking import SAME_PLACE
from dfkeras.faces.source import Sequence, Stills
from dfkeras.faces.tracking import Scene, Sighting
from dfkeras.settings.footage import Who

_RECHECK_FRAMES = 6
_TRACKS_REMEMBERED = 16
_FRAMES_TO_SETTLE = 3  # a face seen for less than this may be a false detection
_FRAMES_AHEAD = 25  # each is held in memory


class _Upcoming:
    """Scenes in order, with a view of the next few. They are read early only if that is asked for."""

    def __init__(self, scenes: Iterable[Scene]) -> None:
        self._unread = iter(scenes)
        self._read: collections.deque[Scene] = collections.deque()

    def __iter__(self) -> Iterator[Scene]:
        while scene := self._read.popleft() if self._read else next(self._unread, None):
            yield scene

    def in_this_shot(self) -> list[Scene]:
        self._read.extend(itertools.islice(self._unread, _FRAMES_AHEAD - len(self._read)))
        return list(itertools.takewhile(lambda scene: not scene.starts_shot, self._read))


class Chooser:
    """Keeps the sightings of `who`: `all`, `main`, a list of tracks, or the person in a photo."""

    def __init__(self, who: Who, footage: Stills | Sequence) -> None:
        self.who = who
        self.chosen: set[int] = set()
        self.left: set[int] = set()
        """The tracks that were seen and never chosen."""
        self._footage = footage
        photo = reference_photo(who)
        self._reference = identity.Portrait.from_photo(photo) if photo else None
        self._person = _MainPerson() if self._reference is None else _PersonInPhoto(self._reference)

    def filter(self, scenes: Iterable[Scene]) -> Iterator[Scene]:
        upcoming = _Upcoming(scenes)
        for scene in upcoming:
            kept = self._choose(scene, upcoming)
            passed_over = [each for each in scene.sightings if not any(each is one for one in kept)]
            self.chosen.update(each.number for each in kept)
            self.left.update(each.number for each in passed_over if each.number not in self.chosen)
            self.left.difference_update(each.number for each in kept)
            yield dataclasses.replace(scene, sightings=kept, passed_over=passed_over)

    def require_someone(self) -> None:
        path, seen = self._footage.path, self.chosen | self.left
        if not seen:
            raise DFKerasError(f"No face was found in {path}.")
        missing = [track for track in self.who if track not in self.chosen] if isinstance(self.who, list) else []
        if missing or not self.chosen:
            wanted = f"track {missing[0]}" if missing else f"face like the one in {self.who}"
            raise DFKerasError(f"There is no {wanted} in {path}. Its tracks are 0 to {max(seen)}.")

    def _choose(self, scene: Scene, upcoming: _Upcoming) -> list[Sighting]:
        if self.who == "all":
            return scene.sightings
        if isinstance(self.who, list):
            return [each for each in scene.sightings if each.number in self.who]
        if not scene.sightings:
            return []
        if isinstance(self._footage, Stills):
            sighting = self._in_still(scene)
        elif isinstance(self._person, _MainPerson):
            sighting = self._person.find_in(scene, upcoming)
        else:
            sighting = self._person.find_in(scene)
        return [] if sighting is None else [sighting]

    def _in_still(self, scene: Scene) -> Sighting | None:
        if self._reference is None:
            return _largest(scene.sightings)
        best, best_distance = None, math.inf
        for sighting in scene.sightings:
            portrait = identity.Portrait.of(scene.frame.image, sighting.landmarks)
            if portrait.is_surely(self._reference) and portrait.distance(self._reference) < best_distance:
                best, best_distance = sighting, portrait.distance(self._reference)
        return best


def reference_photo(who: Who) -> Path | None:
    if isinstance(who, str) and who not in ("all", "main"):
        return Path(who)
    return None


class _Checks:
    """Comparing faces is slow, so a track is looked at in each of its first frames and then now and again."""

    def __init__(self) -> None:
        self._first_seen: dict[int, int] = {}

    def is_due(self, scene: Scene, sighting: Sighting) -> bool:
        age = scene.frame.index - self._first_seen.setdefault(sighting.track, scene.frame.index)
        return age < _FRAMES_TO_SETTLE or age % _RECHECK_FRAMES == 0


class _MainPerson:
    """The largest face as a shot opens, and nobody else until the next cut.

    A lorry that hides the main person looks just like a cut. They show that it was none by coming back in their place.
    """

    def __init__(self) -> None:
        self._own_tracks: set[int] = set()
        self._bystanders: set[int] = set()
        """Tracks seen beside the main person, which must therefore be someone else."""
        self._appearances: dict[int, Appearance] = {}
        self._latest: Sighting | None = None
        self._displaced: Sighting | None = None
        """The last sighting of the main person before a stranger was taken in this shot."""
        self._frames_in_shot = 0
        self._checks = _Checks()

    def find_in(self, scene: Scene, upcoming: _Upcoming) -> Sighting | None:
        if scene.starts_shot:
            self._frames_in_shot = 0
            self._displaced = None
        main = self._pick(scene, upcoming)
        if main is None:
            return None
        self._latest = main
        self._frames_in_shot += 1
        beside = {each.track for each in scene.sightings if each is not main}
        self._bystanders |= beside
        self._own_tracks -= beside
        self._own_tracks.add(main.track)
        for sighting in [*(each for each in scene.sightings if each is not main), main]:
            self._remember(sighting)
        return main

    def _pick(self, scene: Scene, upcoming: _Upcoming) -> Sighting | None:
        if back := self._back_in_place(self._displaced, scene):
            self._displaced = None
            return back
        own = [each for each in scene.sightings if each.track in self._own_tracks]
        if own:
            return min(own, key=lambda each: each.track)
        returning, strangers = [], []
        for sighting in scene.sightings:
            if sighting.track in self._bystanders or not self._checks.is_due(scene, sighting):
                continue
            to_main = self._distance(sighting, self._own_tracks)
            to_bystander = self._distance(sighting, self._bystanders)
            if min(to_main, to_bystander) >= ALIKE:
                strangers.append(sighting)
            elif to_main <= to_bystander:
                returning.append(sighting)
        if returning:
            return _largest(returning)
        if not strangers or self._frames_in_shot >= _FRAMES_TO_SETTLE:
            return None
        if self._latest is not None:
            self._note_bystanders(upcoming.in_this_shot())
        strangers = [each for each in strangers if each.track not in self._bystanders]
        if not strangers:
            return None
        self._displaced = self._displaced or self._latest
        return _largest(strangers)

    def _note_bystanders(self, scenes: list[Scene]) -> None:
        """Whoever will be seen beside the main person in these scenes."""
        for scene in scenes:
            if back := self._back_in_place(self._latest, scene):
                self._bystanders.update(each.track for each in scene.sightings if each is not back)
                return

    def _back_in_place(self, lost: Sighting | None, scene: Scene) -> Sighting | None:
        if lost is None or lost.track not in self._appearances:
            return None
        for sighting in scene.sightings:
            is_there = sighting.track not in self._bystanders and sighting.region.distance(lost.region) < SAME_PLACE
            if is_there and self._appearances[lost.track].distance(sighting.look) < ALIKE:
                return sighting
        return None

    def _distance(self, sighting: Sighting, tracks: set[int]) -> float:
        appearances = [appearance for track, appearance in self._appearances.items() if track in tracks]
        return min((appearance.careful_distance(sighting.look) for appearance in appearances), default=math.inf)

    def _remember(self, sighting: Sighting) -> None:
        # Taken out and put back, so that the first in the dictionary is the one seen longest ago.
        appearance = self._appearances.pop(sighting.track, None) or Appearance(sighting.look)
        appearance.add(sighting.look)
        self._appearances[sighting.track] = appearance
        if len(self._appearances) > _TRACKS_REMEMBERED:
            del self._appearances[next(iter(self._appearances))]


class _PersonInPhoto:
    """Whoever the recognition network takes for the person in a photo.

    The network is slow and poor at profiles, so a track that it has recognised is trusted while its look carries on.
    """

    def __init__(self, reference: identity.Portrait) -> None:
        self._reference = reference
        self._recognised: dict[int, Appearance] = {}
        self._bystanders: set[int] = set()
        self._checks = _Checks()

    def find_in(self, scene: Scene) -> Sighting | None:
        if scene.starts_shot:
            self._recognised, self._bystanders = {}, set()
        person = self._already_recognised(scene) or self._newly_recognised(scene)
        if person is not None:
            self._recognised.setdefault(person.track, Appearance(person.look)).add(person.look)
            self._bystanders.update(each.track for each in scene.sightings if each is not person)
        return person

    def _already_recognised(self, scene: Scene) -> Sighting | None:
        for sighting in scene.sightings:
            if sighting.track not in self._recognised:
                continue
            if self._recognised[sighting.track].distance(sighting.look) < NEARLY_EQUAL:
                return sighting
            if self._distance(scene, sighting) < identity.PERHAPS_SAME_PERSON:
                return sighting
        return None

    def _newly_recognised(self, scene: Scene) -> Sighting | None:
        best, best_distance = None, identity.SAME_PERSON
        for sighting in scene.sightings:
            if sighting.track not in self._bystanders and self._checks.is_due(scene, sighting):
                distance = self._distance(scene, sighting)
                if distance < best_distance:
                    best, best_distance = sighting, distance
        return best

    def _distance(self, scene: Scene, sighting: Sighting) -> float:
        return identity.Portrait.of(scene.frame.image, sighting.landmarks).distance(self._reference)


def _largest(sightings: list[Sighting]) -> Sighting:
    """By the landmarks alone, which is all that a faceset keeps, so that `alignments=` picks the same face."""
    return max(sightings, key=lambda each: 1 / geometry.scale_of(geometry.alignment(each.landmarks, "whole_face", 1)))
