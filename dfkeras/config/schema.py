"""A whole config: its sections, its preset and its stages."""

import copy
import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from dfkeras.checkpoints.changes import changed_settings
from dfkeras.config.families import FAMILIES, settings_class
from dfkeras.config.fixed import fixed_settings, refuse_changed_model
from dfkeras.errors import DFKerasError
from dfkeras.settings.base import Location, ModelSettings, Settings
from dfkeras.settings.callbacks import CallbackSettings
from dfkeras.settings.checking import check
from dfkeras.settings.training import FALLING_SCHEDULES, InitFromSettings, OptimizerSettings, TrainSettings

FORMAT = 1
SECTIONS = ("model", "data", "train", "optimizer")
_WHOLE_RUN = {"train.steps", "train.devices", "train.worker_timeout"}

Sections = dict[str, dict[str, Any]]


class Outline(Settings):
    model: dict[Any, Any]
    """The family, as `type`, and its own keys."""
    data: dict[Any, Any]
    """What it learns from."""
    output: Location
    """The run folder."""
    preset: Literal["default", "deepfacelab"] = "default"
    """deepfacelab gives DeepFaceLab's first weights, optimizer and rate, with no averaging."""
    train: dict[Any, Any] | None = None
    """How long and where to train, and how often to save."""
    optimizer: dict[Any, Any] | None = None
    """The optimizer, its wrappers and its schedule. Each family has its own defaults."""
    init_from: Any = None
    """Another run to take the first weights from."""
    stages: list[Any] | None = None
    """Planned changes, each with a step `at` and keys of model, data, train or optimizer."""
    callbacks: Any = None
    """Keras' own callbacks, by name."""
    format: Literal[1] = 1
    """The version of this layout."""


class _StageOutline(Settings):
    at: int = Field(ge=1)
    """The step after which this stage's changes apply."""
    model: dict[Any, Any] = {}
    data: dict[Any, Any] = {}
    train: dict[Any, Any] = {}
    optimizer: dict[Any, Any] = {}


@dataclasses.dataclass(frozen=True)
class Stage:
    """All the settings that hold from step `at` on."""

    at: int
    family: str
    model: ModelSettings
    data: Any
    train: TrainSettings
    optimizer: OptimizerSettings

    def to_dict(self) -> dict[str, dict[str, Any]]:
        sections = {name: getattr(self, name).model_dump(mode="json") for name in SECTIONS}
        return sections | {"model": {"type": self.family} | sections["model"]}

    def changes_from(self, previous: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
        """Old and new values by dotted key. It refuses a change that the weights cannot follow."""
        now = self.to_dict()
        refuse_changed_model(previous["model"], now["model"])
        return changed_settings(previous, now)


@dataclasses.dataclass(frozen=True)
class Config:
    stages: list[Stage]
    """The first holds from step 0."""
    output: Path
    preset: str
    init_from: InitFromSettings | None
    callbacks: CallbackSettings
    given: dict[str, Any] = dataclasses.field(compare=False)
    """Only what the user said, with absolute paths. All else follows from it."""

    def stage_at(self, step: int) -> tuple[Stage, int]:
        """The stage that takes the step after `step`, and the step at which it ends."""
        total = self.stages[0].train.steps
        stage = [stage for stage in self.stages if stage.at <= step][-1]
        return stage, min([total, *(later.at for later in self.stages if later.at > step)])

    def to_dict(self) -> dict[str, Any]:
        """Fully resolved, with absolute paths."""
        stages = []
        for before, stage, given in zip(self.stages, self.stages[1:], self.given["stages"], strict=False):
            entry = copy.deepcopy(given)
            for dotted, (_, value) in stage.changes_from(before.to_dict()).items():
                section, key = dotted.split(".")
                entry.setdefault(section, {})[key] = value
            stages.append(entry)
        return {
            "format": FORMAT,
            "preset": self.preset,
            **self.stages[0].to_dict(),
            "init_from": self.given["init_from"],
            "stages": stages,
            "callbacks": self.given["callbacks"],
            "output": ".",
        }


def check_outline(values: Any, folder: Path | None = None) -> Outline:
    if isinstance(values, dict) and isinstance(values.get("format"), int) and values["format"] > FORMAT:
        raise DFKerasError("It was written by a newer dfkeras. Upgrade to open it.")
    return check(Outline, values, folder=folder)


def parse_config(values: Any, folder: Path | None = None, trained: Mapping[str, Any] | None = None) -> Config:
    """Check a config given as plain data, and work out what it leaves unsaid.

    Args:
        folder: where its relative paths start.
        trained: the `model:` section of weights that exist already. Their fixed keys hold wherever
            the config is silent, and it is refused if it contradicts them.
    """
    outline = check_outline(values, folder)
    sections = {name: dict(getattr(outline, name) or {}) for name in SECTIONS}
    typed = [sections]
    resolver = _Resolver(outline.preset, folder or Path.cwd(), trained)
    stages = [resolver.next_stage(0, sections)]
    if trained:
        refuse_changed_model(trained, stages[0].to_dict()["model"])
    for number, entry in enumerate(outline.stages or []):
        changes = check(_StageOutline, entry, f"stages.{number}")
        typed.append({name: getattr(changes, name) for name in SECTIONS})
        sections = {name: sections[name] | typed[-1][name] for name in SECTIONS}
        try:
            if changes.at <= stages[-1].at:
                raise DFKerasError(f"at: {changes.at} should be after the stage before it, at {stages[-1].at}.")
            stage = resolver.next_stage(changes.at, sections)
            if whole_run := sorted(stage.changes_from(stages[-1].to_dict()).keys() & _WHOLE_RUN):
                raise DFKerasError(f"{whole_run[0]} holds for the whole run; set it outside `stages`.")
        except DFKerasError as error:
            raise DFKerasError(f"stages.{number}: {error}") from None
        stages.append(stage)
    init_from = check(InitFromSettings, outline.init_from, "init_from", folder) if outline.init_from else None
    callbacks = check(CallbackSettings, outline.callbacks or {}, "callbacks")
    first, *later = map(_given_keys, stages, typed)
    given = {
        "preset": outline.preset,
        **first,
        "init_from": init_from and init_from.model_dump(),
        "stages": [{"at": stage.at} | entry for stage, entry in zip(stages[1:], later, strict=True)],
        "callbacks": callbacks.model_dump(exclude_none=True),
        "output": outline.output,
    }
    return Config(stages, Path(outline.output), outline.preset, init_from, callbacks, given)


def _given_keys(stage: Stage, typed: Sections) -> Sections:
    """The checked values of the keys that the user typed. A null that asks for a derived value is left out."""
    resolved, given = stage.to_dict(), dict[str, dict[str, Any]]()
    for name in SECTIONS:
        keys = [key for key, value in typed[name].items() if value is not None or resolved[name][key] is None]
        if keys or (name == "data" and stage.at == 0):
            given[name] = {key: resolved[name][key] for key in keys}
    return given


class _Resolver:
    """Fills in one stage after another, from the preset, the data and any weights that exist."""

    def __init__(self, preset: str, folder: Path, trained: Mapping[str, Any] | None) -> None:
        self.preset, self.folder, self.trained = preset, folder, trained
        self.previous: Stage | None = None
        self.optimizer_began = 0
        self.schedule_began = 0

    def next_stage(self, at: int, sections: Sections) -> Stage:
        family = sections["model"].get("type")
        if not isinstance(family, str):
            raise DFKerasError(f"model.type is missing. Choose from: {', '.join(FAMILIES)}.")
        family = family.lower() if family.lower() in FAMILIES else family
        kind = settings_class(family)
        recipe = kind.recipe(self.preset, sections["optimizer"])
        train = check(TrainSettings, recipe.get("train", {}) | sections["train"], "train")
        data = check(kind.data_settings, recipe.get("data", {}) | sections["data"], "data", self.folder)

        said = {key: value for key, value in sections["model"].items() if key != "type"}
        if self.trained and self.trained["type"] == family:
            said = fixed_settings(self.trained) | said
        derived = kind.derived({key: value for key, value in said.items() if value is not None}, data, self.folder)
        model = check(kind, recipe.get("model", {}) | said | derived, "model", self.folder)
        optimizer = self._optimizer(at, recipe.get("optimizer", {}), sections["optimizer"], train.steps)
        self.previous = Stage(at, family, model, data, train, optimizer)
        self.trained = self.trained or self.previous.to_dict()["model"]
        return self.previous

    def _optimizer(self, at: int, recipe: dict[str, Any], typed: dict[str, Any], total: int) -> OptimizerSettings:
        values = recipe | typed
        must_derive_length = values.get("schedule") in FALLING_SCHEDULES and not typed.get("schedule_steps")
        settings = check(OptimizerSettings, values | ({"schedule_steps": 1} if must_derive_length else {}), "optimizer")
        if self.previous and settings.name != self.previous.optimizer.name:
            self.optimizer_began = self.schedule_began = at
        if self.previous and "schedule" in typed and settings.schedule != self.previous.optimizer.schedule:
            self.schedule_began = at
        # A schedule counts the updates of its own optimizer, and a new optimizer starts at zero.
        start = values.get("schedule_start", self.schedule_began - self.optimizer_began)
        settings = check(OptimizerSettings, settings.model_dump() | {"schedule_start": start}, "optimizer")
        if not must_derive_length:
            return settings
        length = max(total - self.optimizer_began - settings.schedule_start, 1)
        return settings.model_copy(update={"schedule_steps": length})
