"""Footage in, footage out, a few frames at a time."""

import collections
import itertools
import logging
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from dfkeras.errors import DFKerasError, abridge
from dfkeras.faces.alignments import Alignments
from dfkeras.faces.choosing import Chooser
from dfkeras.faces.source import open_footage
from dfkeras.faces.tracking import Scene, Sighting, find_faces
from dfkeras.files import PathLike
from dfkeras.merge.compositing import Compositor, Placement
from dfkeras.merge.outputs import Outputs
from dfkeras.progress import with_progress
from dfkeras.runs import load
from dfkeras.runs.entry import load_segmenter
from dfkeras.settings.checking import check
from dfkeras.settings.footage import MergeSettings

log = logging.getLogger(__name__)

_FRAMES_AT_ONCE, _SHEET_ROWS = 8, 4


def merge(run: Any, source: PathLike, output: PathLike, *, overwrite: bool = False, **settings: Any) -> None:
    """Swap the face in a video, a folder of frames or a photo.

    Args:
        run: a run folder, one of its checkpoints, a `.keras` file, or a swap model.
        output: a video, a picture or a folder, by its suffix.
        settings: the keys of `MergeSettings`. `segmenter` may also be a model.
    """
    live_segmenter = settings.get("segmenter") if hasattr(settings.get("segmenter"), "segment") else None
    if live_segmenter is not None:
        settings["segmenter"] = "<in memory>"  # settings hold text, and need only know that there is one
    chosen = check(MergeSettings, settings)
    footage = open_footage(source)
    outputs = Outputs(footage, Path(output).expanduser(), chosen, overwrite, run=run)
    alignments = Alignments(chosen.alignments) if chosen.alignments else None
    is_settled = chosen.who == "main" and alignments is not None and alignments.holds_one_person
    chooser = Chooser("all" if is_settled else chosen.who, footage)
    model = load(run) if isinstance(run, str | os.PathLike) else run
    if not hasattr(model, "swap"):
        raise DFKerasError(f"{run} is not a swap model. To apply another family, use `dfkeras predict`.")
    if chosen.morph is not None and not hasattr(model.settings, "morph_factor"):
        raise DFKerasError("morph is only for AMP models.")
    segmenter = live_segmenter
    if segmenter is None and chosen.segmenter:
        segmenter = load_segmenter(chosen.segmenter)
    compositor = Compositor(chosen, segmenter)
    outputs.resolution = model.settings.resolution

    first, last = chosen.frames or (1, footage.count or np.inf)
    # Tracking starts at the top whatever the range, so that tracks keep the numbers that `extract` gives.
    scenes = alignments.scenes(footage) if alignments else find_faces(footage, footage.frames())
    moving = itertools.islice(_with_motion(chooser.filter(scenes)), first - 1, chosen.frames and chosen.frames[1])
    if chosen.sheet:
        spacing = 25 if last == np.inf else max(1, (int(last) - first) // (_SHEET_ROWS - 1))
        moving = itertools.islice(moving, 0, spacing * _SHEET_ROWS, spacing)
    counts: collections.Counter[bool] = collections.Counter()
    with outputs.opened() as writers:
        total = None if last == np.inf or chosen.sheet else int(last) - first + 1
        for scene, swaps in with_progress(_swapped(moving, model, chosen), "Merging", total):
            if scene.starts_shot:
                compositor.grader.keep_only(set())
            edit = compositor.edit(scene.frame.image, swaps)
            for write in writers:
                write(scene.frame, edit, swaps)
            counts[bool(swaps)] += 1
        if not counts:
            raise DFKerasError(f"{footage.path} ends before frame {first}.")
        if not alignments:
            chooser.require_someone()
        elif not counts[True]:
            raise DFKerasError(f"No chosen face in {chosen.alignments} is from these frames of {footage.path}.")
    log.info("Wrote %s: %d frames swapped, %d left as they were", output, counts[True], counts[False])
    if chooser.left and chooser.who == "main":
        swapped, left = _listed(chooser.chosen), _listed(chooser.left)
        log.warning("Several people are in view. Swapped track %s and left %s; who= chooses otherwise.", swapped, left)


def _listed(tracks: set[int]) -> str:
    return abridge([str(track) for track in sorted(tracks)])


def _with_motion(scenes: Iterable[Scene]) -> Iterator[tuple[Scene, list[complex]]]:
    """Each scene, with how far each of its faces moves from the frame before to the frame after."""

    def centre(scene: Scene | None, sighting: Sighting) -> complex:
        same = next((each for each in (scene.sightings if scene else []) if each.track == sighting.track), sighting)
        return complex(*same.landmarks[17:].mean(axis=0))

    before = now = None
    for after in itertools.chain(scenes, [None]):
        if now:
            yield now, [centre(after, each) - centre(before, each) for each in now.sightings]
        before, now = now, after


def _swapped(
    moving: Iterator[tuple[Scene, list[complex]]], model: Any, settings: MergeSettings
) -> Iterator[tuple[Scene, list[tuple[Placement, Any]]]]:
    framing = (model.settings.face_type, model.settings.resolution, settings)
    while batch := list(itertools.islice(moving, _FRAMES_AT_ONCE)):
        placements = [
            [
                Placement(scene.frame.image, each.landmarks, *framing, each.number, motion)
                for each, motion in zip(scene.sightings, motions, strict=True)
            ]
            for scene, motions in batch
        ]
        crops = [placement.crop for group in placements for placement in group]
        stacks: Any = model.swap(np.stack(crops), *[settings.morph] * (settings.morph is not None)) if crops else ()
        results = (type(stacks)(*parts) for parts in zip(*stacks, strict=True))
        for (scene, _), group in zip(batch, placements, strict=True):
            yield scene, [(placement, next(results)) for placement in group]
