"""Which of the people in a shot to use."""

import dataclasses
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from dfkeras.errors import DFKerasError
from dfkeras.faces import identity
from dfkeras.faces.tracking import Scene
from dfkeras.settings.footage import Who

_RECHECK_FRAMES = 12


@dataclasses.dataclass
class Chooser:
    """Keeps the sightings of `who`: `all`, `main`, a list of tracks, or the person in a photo."""

    who: Who
    chosen: list[int] = dataclasses.field(default_factory=list)
    others: list[int] = dataclasses.field(default_factory=list)
    """Tracks seen beside a chosen one, which must therefore be someone else."""

    def __post_init__(self) -> None:
        is_photo = isinstance(self.who, str) and self.who not in ("all", "main")
        self._reference = identity.describe_photo(Path(str(self.who))) if is_photo else None

    def filter(self, scenes: Iterable[Scene]) -> Iterator[Scene]:
        for scene in scenes:
            tracks = self._choose(scene)
            self.chosen += [track for track in tracks if track not in self.chosen[-64:]]
            left_out = [each.track for each in scene.sightings if each.track not in tracks] if tracks else []
            self.others += [track for track in left_out if track not in self.others[-64:]]
            yield dataclasses.replace(scene, sightings=[each for each in scene.sightings if each.track in tracks])

    def _choose(self, scene: Scene) -> list[int]:
        present = [each.track for each in scene.sightings]
        if self.who == "all" or isinstance(self.who, list):
            return [track for track in present if self.who == "all" or track in self.who]
        if known := [track for track in present if track in self.chosen[-64:]]:
            return known[:1]
        candidates = [each for each in scene.sightings if each.track not in self.others[-64:]]
        if self._reference is None:
            return [max(candidates, key=lambda each: each.region.side).track] if candidates else []
        distances = {
            each.track: np.linalg.norm(identity.describe(scene.frame.image, each.landmarks) - self._reference)
            for each in candidates
            if (scene.frame.index - each.stretch) % _RECHECK_FRAMES == 0 or scene.starts_shot
        }
        return sorted(
            (track for track in distances if distances[track] < identity.SAME_PERSON), key=distances.__getitem__
        )[:1]

    def require_someone(self, footage: Path, tracks_seen: int) -> None:
        missing = [track for track in self.who if track not in self.chosen] if isinstance(self.who, list) else []
        if not tracks_seen:
            raise DFKerasError(f"No face was found in {footage}.")
        if missing or not self.chosen:
            wanted = f"track {missing[0]}" if missing else f"face like the one in {self.who}"
            raise DFKerasError(f"There is no {wanted} in {footage}. Its tracks are 0 to {tracks_seen - 1}.")
