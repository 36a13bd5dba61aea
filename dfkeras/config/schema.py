"""A whole config: its sections, its preset and its stages."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from dfkeras.config.checking import check
from dfkeras.config.families import FAMILIES, settings_class
from dfkeras.errors import DFKerasError
from dfkeras.settings.base import Location, ModelSettings, Settings
from dfkeras.settings.callbacks import CallbackSettings
from dfkeras.settings.training import InitFromSettings, OptimizerSettings, TrainSettings

FORMAT = 1
SECTIONS = ("model", "data", "train", "optimizer")
_WHOLE_RUN = ("train.steps", "train.devices", "train.worker_timeout")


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
        changes = {
            f"{name}.{key}": (previous[name][key], value)
            for name, section in self.to_dict().items()
            for key, value in section.items()
            if previous[name].get(key, value) != value
        }
        refused = [key for key in changes if key.removeprefix("model.") in {"type", *self.model.fixed}]
        if refused:
            listed = "; ".join(f"{key} from {changes[key][0]!s:.60} to {changes[key][1]!s:.60}" for key in refused)
            raise DFKerasError(
                f"A run cannot change {listed}. Set it back, or choose a new output (init_from can take weights along)."
            )
        return changes


@dataclasses.dataclass(frozen=True)
class Config:
    stages: list[Stage]
    """The first holds from step 0."""
    output: Path
    preset: str
    init_from: InitFromSettings | None
    callbacks: CallbackSettings

    def stage_at(self, step: int) -> tuple[Stage, int]:
        """The stage that takes the step after `step`, and the step at which it ends."""
        total = self.stages[0].train.steps
        stage = [stage for stage in self.stages if stage.at <= step][-1]
        return stage, min([total, *(later.at for later in self.stages if later.at > step)])

    def to_dict(self) -> dict[str, Any]:
        """Fully resolved, as it is kept in the run folder."""
        stages = []
        for before, stage in zip(self.stages, self.stages[1:], strict=False):
            entry: dict[str, Any] = {"at": stage.at}
            for dotted, (_, value) in stage.changes_from(before.to_dict()).items():
                section, key = dotted.split(".")
                entry.setdefault(section, {})[key] = value
            stages.append(entry)
        init_from = self.init_from and self.init_from.model_dump()
        rest = {
            "init_from": init_from,
            "stages": stages,
            "callbacks": self.callbacks.model_dump(exclude_none=True),
            "output": ".",
        }
        return {"format": FORMAT, "preset": self.preset, **self.stages[0].to_dict(), **rest}


def parse_config(values: Any, folder: Path | None = None) -> Config:
    """Check a config given as plain data. Its relative paths are taken from `folder`."""
    if isinstance(values, dict) and isinstance(values.get("format"), int) and values["format"] > FORMAT:
        raise DFKerasError("It was written by a newer dfkeras. Upgrade to open it.")
    outline = check(Outline, values, folder=folder)
    sections = {name: dict(getattr(outline, name) or {}) for name in SECTIONS}
    stages = [_resolve(0, sections, outline.preset, folder)]
    for number, entry in enumerate(outline.stages or []):
        changes = check(_StageOutline, entry, f"stages.{number}")
        sections = {name: sections[name] | getattr(changes, name) for name in SECTIONS}
        try:
            if changes.at <= stages[-1].at:
                raise DFKerasError(f"at: {changes.at} should be after the stage before it, at {stages[-1].at}.")
            stage = _resolve(changes.at, sections, outline.preset, folder)
            for key in set(stage.changes_from(stages[-1].to_dict())).intersection(_WHOLE_RUN):
                raise DFKerasError(f"{key} holds for the whole run; set it outside `stages`.")
        except DFKerasError as error:
            raise DFKerasError(f"stages.{number}: {error}") from None
        stages.append(stage)
    init_from = check(InitFromSettings, outline.init_from, "init_from", folder) if outline.init_from else None
    return Config(
        stages,
        Path(outline.output),
        outline.preset,
        init_from,
        check(CallbackSettings, outline.callbacks or {}, "callbacks"),
    )


def _resolve(at: int, sections: dict[str, dict[str, Any]], preset: str, folder: Path | None) -> Stage:
    family = sections["model"].get("type")
    if not isinstance(family, str):
        raise DFKerasError(f"model.type is missing. Choose from: {', '.join(FAMILIES)}.")
    family = family.lower() if family.lower() in FAMILIES else family
    kind = settings_class(family)
    recipe = kind.recipe(preset, sections["optimizer"])
    values = {name: recipe.get(name, {}) | sections[name] for name in SECTIONS}
    del values["model"]["type"]
    train = check(TrainSettings, values["train"], "train")
    if values["optimizer"].get("schedule") in ("cosine", "linear") and not sections["optimizer"].get("schedule_steps"):
        values["optimizer"]["schedule_steps"] = 1
        start = check(OptimizerSettings, values["optimizer"], "optimizer").schedule_start
        values["optimizer"]["schedule_steps"] = max(train.steps - start, 1)
    data = check(kind.data_settings, values["data"], "data", folder)
    given = {key: value for key, value in values["model"].items() if value is not None}
    model = check(kind, values["model"] | kind.derived(given, data, folder or Path.cwd()), "model", folder)
    return Stage(at, family, model, data, train, check(OptimizerSettings, values["optimizer"], "optimizer"))
