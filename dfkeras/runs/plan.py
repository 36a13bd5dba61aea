"""What a `fit` is to do, worked out and checked against the run before TensorFlow loads or anything is written."""

import dataclasses
import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path

from dfkeras.checkpoints import SavedState
from dfkeras.checkpoints.rescue import newest_or_rescued
from dfkeras.config import Config
from dfkeras.config.given import Given
from dfkeras.config.loading import CONFIG_FILE, Request, read_request
from dfkeras.config.paths import as_list, real_locations, relative_path
from dfkeras.config.schema import Stage
from dfkeras.errors import DFKerasError
from dfkeras.runs.content import content_of
from dfkeras.runs.folder import RunFolder
from dfkeras.settings.base import DRAWN_PREFIX


@dataclasses.dataclass(frozen=True)
class Plan:
    config: Config
    given: Given
    folder: RunFolder
    start: SavedState | None
    """The checkpoint to go on from, or None to begin afresh."""
    start_was_named: bool
    """The user chose it. Otherwise it is the run's newest whole one."""
    steps_seen: list[int]
    """The run's checkpoints when this was planned."""


def make_plan(request: Request, overrides: Sequence[str]) -> Plan:
    folder = RunFolder(request.output(overrides))
    folder.refuse_foreign_files()
    steps_seen = folder.checkpoints.steps()
    named, command = request.checkpoint, None
    if named:
        command = _digest_of_command(named, overrides)
        if _was_begun_by(command, folder):
            named = None
        else:
            _refuse_other_run(named, folder)
    start = named or newest_or_rescued(folder.checkpoints)
    if start and "settings" not in start.notes:
        raise DFKerasError(f"{start.path} was saved by a script, not by `dfkeras fit`. Choose another output.")
    before = _given_before(folder, start)
    if start and not named and _can_begin_again(start, before, request, overrides):
        start = before = None

    config = request.resolve(overrides, start.notes["settings"]["model"] if start else None)
    given = _given_now(config, request, overrides, before).model_copy(update={"went_back_by": command})
    if start and start.step:
        _refuse_drawn_for_real(start, config)
    if before and not request.is_stored:
        _refuse_forgotten_override(before, given, config)
    if before and start and request.is_stored:
        _refuse_data_of_another_project(before, start, config, overrides)
    if start and config.init_from and not _is_same_source(before, config):
        raise DFKerasError(
            f"init_from gives a new run its first weights, but {folder.path} began with others. "
            "Choose a new output; or take init_from out, or set it back: it is not read again."
        )
    for stage in config.stages:
        require_inputs(stage, config.output)
    return Plan(config, given, folder, start, named is not None, steps_seen)


def _digest_of_command(checkpoint: SavedState, overrides: Sequence[str]) -> str:
    settings = sorted(each for each in overrides if not each.startswith(("train.steps=", "output=")))
    return hashlib.sha256(json.dumps([checkpoint.notes, settings]).encode()).hexdigest()


def _was_begun_by(command: str, folder: RunFolder) -> bool:
    given = Given.read(folder.path)
    return given is not None and given.went_back_by == command and bool(folder.checkpoints.steps())


def _can_begin_again(saved: SavedState, before: Given | None, request: Request, overrides: Sequence[str]) -> bool:
    """A run at step 0 has learnt nothing, so any setting may still change; unless its first weights are gone."""
    if saved.step:
        return False
    if not (before and before.started_from):
        return True
    source = request.resolve(overrides).init_from
    return source is not None and Path(source.run).exists()


def _given_now(config: Config, request: Request, overrides: Sequence[str], before: Given | None) -> Given:
    keys = [override.partition("=")[0] for override in overrides]
    overridden = {key for key in config.given["data"] if "data" in keys or f"data.{key}" in keys}
    if request.is_stored:
        file_data = before.file_data if before else {}
        overridden |= set(before.overridden if before else [])
    else:
        data = request.values.get("data")
        typed = data if isinstance(data, dict) else {}
        file_data = {str(key): os.path.normpath(str(value)) for key, value in typed.items()}
    started_from = before.started_from if before else None
    if config.init_from:
        started_from = relative_path(config.init_from.run, config.output)
    return Given.of(config, file_data=file_data, overridden=sorted(overridden), started_from=started_from)


def require_inputs(stage: Stage, run: Path | None = None) -> None:
    for key in stage.data.source_keys():
        for location in real_locations(getattr(stage.data, key)):
            if not Path(location).exists():
                raise DFKerasError(f"data.{key}: {location} does not exist.")
            if run and (Path(location) == run or run / "previews" in (Path(location), *Path(location).parents)):
                raise DFKerasError(f"The output {run} would write into data.{key}. Name another folder.")


def _refuse_other_run(checkpoint: SavedState, folder: RunFolder) -> None:
    if folder.checkpoints.steps() and not checkpoint.path.absolute().parent.samefile(folder.checkpoints.folder):
        raise DFKerasError(f"{folder.path} is a run already, and {checkpoint.path} is not in it. Name a new output.")


def _given_before(folder: RunFolder, saved: SavedState | None) -> Given | None:
    """What the run was told when `saved` was written."""
    if saved is None:
        return None
    if given := Given.parse(saved.notes.get("given")):
        return given
    # Such a checkpoint leaves only config.yaml to say whether the run began from another.
    if not (folder.path / CONFIG_FILE).is_file():
        return None
    config = read_request(folder.path).resolve()
    return Given.of(config, started_from=config.init_from and relative_path(config.init_from.run, config.output))


def _refuse_drawn_for_real(saved: SavedState, config: Config) -> None:
    stage, _ = config.stage_at(saved.step - 1)
    trained_on, keys = saved.notes["settings"]["data"], stage.data.source_keys()
    uses_real_data = any(real_locations(getattr(stage.data, key)) for key in keys)
    for key in keys:
        now = as_list(getattr(stage.data, key))
        is_drawn_now = bool(now) and all(location.startswith(DRAWN_PREFIX) for location in now)
        if (real := real_locations(trained_on.get(key))) and (is_drawn_now or not uses_real_data):
            raise DFKerasError(
                f"This run has learnt from data.{key}={real[0]}, and would now train on drawn faces. "
                f"To continue it as it was: dfkeras fit {config.output}. For a new run, choose another output."
            )


def _refuse_forgotten_override(before: Given, now: Given, config: Config) -> None:
    """The same config file without the override that chose the data would quietly go back to the file's data."""
    data = config.stages[0].data
    earlier = before.located(before.values, config.output)["data"]
    for key in data.source_keys():
        is_forgotten = key in before.overridden and key not in now.overridden
        is_same_in_file = before.file_data.get(key) == now.file_data.get(key)
        if is_forgotten and is_same_in_file and earlier.get(key) != getattr(data, key):
            raise DFKerasError(
                f"This run has learnt from data.{key}={earlier.get(key)}, given as an override, but the config says "
                f"{getattr(data, key)}. Add data.{key}= with the one that you mean, or continue the run as it was: "
                f"dfkeras fit {config.output}"
            )


def _refuse_data_of_another_project(before: Given, saved: SavedState, config: Config, overrides: Sequence[str]) -> None:
    """A run that was moved on its own may find other files under its relative paths, while its own stayed behind."""
    old_folder = Path(before.folder)
    if old_folder == config.output or old_folder.exists():
        return
    stage, _ = config.stage_at(max(saved.step - 1, 0))
    learnt = saved.notes.get("content", {})
    for key in stage.data.source_keys():
        dotted, here, there = f"data.{key}", getattr(stage.data, key), saved.notes["settings"]["data"].get(key)
        is_given = any(each.startswith(f"{dotted}=") for each in overrides)
        if is_given or here == there or dotted not in learnt:
            continue
        if not all(Path(each).exists() for each in real_locations(here) + real_locations(there)):
            continue
        old_stage = dataclasses.replace(stage, data=stage.data.model_copy(update={key: there}))
        digests = [content_of(each, config.output, learnt)[dotted]["digest"] for each in (stage, old_stage)]
        if digests[0] != learnt[dotted]["digest"] == digests[1]:
            raise DFKerasError(
                f"This run has moved. It learnt from {there}, but its {dotted} now leads to other files, in {here}. "
                f"Add {dotted}= with the one that you mean."
            )


def _is_same_source(before: Given | None, config: Config) -> bool:
    """Whether init_from still names the run that gave the first weights."""
    if not (before and before.started_from and config.init_from):
        return False
    source = before.located({"init_from": {"run": before.started_from}}, config.output)["init_from"]["run"]
    return bool(source == config.init_from.run)
