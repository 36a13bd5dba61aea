"""What the user said to a run, as against what was worked out from it.

config.yaml holds every setting, so it cannot tell a schedule length that was typed from one that
follows train.steps. given.json beside it can, and each checkpoint has a copy.
"""

import copy
import json
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ValidationError

from dfkeras.config.fixed import fixed_settings
from dfkeras.config.paths import located_from_run, relative_to_run
from dfkeras.config.schema import SECTIONS, Config, check_outline, parse_config
from dfkeras.errors import DFKerasError

GIVEN_FILE = "given.json"


class Given(BaseModel):
    """The content of given.json. Paths in it are relative to the run."""

    format: Literal[1] = 1
    folder: str
    """Where the run was when this was written."""
    values: dict[str, Any]
    """The config as typed, with the overrides applied."""
    file_data: dict[str, str] = {}
    """The `data:` section of the user's own config file, as spelt there."""
    overridden: list[str] = []
    """The keys of that section that overrides have replaced."""
    started_from: str | None = None
    """What `init_from` took the first weights from."""
    went_back_by: str | None = None
    """A digest of the command, if that named a checkpoint. Repeated, it continues instead of going back again."""

    @classmethod
    def read(cls, run: Path) -> Self | None:
        """None if the file is missing or damaged: the run's config.yaml is then all there is."""
        try:
            values = json.loads((run / GIVEN_FILE).read_bytes())
        except (FileNotFoundError, ValueError, RecursionError):
            return None
        return cls.parse(values)

    @classmethod
    def parse(cls, values: Any) -> Self | None:
        if isinstance(values, dict) and isinstance(values.get("format"), int) and values["format"] > 1:
            raise DFKerasError(f"{GIVEN_FILE} was written by a newer dfkeras. Upgrade to open it.")
        try:
            return cls.model_validate(values)
        except ValidationError:
            return None

    @classmethod
    def of(cls, config: Config, **history: Any) -> Self:
        values = relative_to_run(config.given, config.output) | {"output": "."}
        return cls(folder=str(config.output), values=values, **history)

    def located(self, values: dict[str, Any], run: Path) -> dict[str, Any]:
        """Values that were stored with these, with absolute paths for a run that is now in `run`."""
        return located_from_run(values, run, Path(self.folder))


def without_derived(resolved: dict[str, Any], given: Given | None, run: Path) -> dict[str, Any]:
    """A run's resolved config, less the keys that merely follow from the others.

    A value that no longer follows from what was given has been edited by hand, and so stays.
    """
    check_outline(resolved, run)
    if given is None:
        return _without_redundant(resolved, run)
    resolved = given.located(resolved, run)
    said = given.located(given.values, run)
    if not isinstance(resolved["model"].get("type"), str) or resolved["model"]["type"] != said["model"]["type"]:
        return resolved
    fixed = fixed_settings(resolved["model"])
    said["model"] |= fixed
    expected = parse_config(said, run).to_dict()

    values = resolved | _typed_sections(resolved, expected, said)
    expected_stages = {stage["at"]: stage for stage in expected["stages"]}
    said_stages = {stage["at"]: stage for stage in said["stages"]}
    values["stages"] = []
    for stage in resolved.get("stages") or []:
        at = stage.get("at") if isinstance(stage, dict) else None
        if isinstance(at, int) and at in said_stages:
            stage = stage | _typed_sections(stage, expected_stages[at], said_stages[at])
        values["stages"].append(stage)
    return values


def _typed_sections(resolved: dict[str, Any], expected: dict[str, Any], said: dict[str, Any]) -> dict[str, Any]:
    sections = {}
    for name in SECTIONS:
        if isinstance(resolved.get(name), dict):
            derived = {key: value for key, value in expected.get(name, {}).items() if key not in said.get(name, {})}
            sections[name] = {
                key: value for key, value in resolved[name].items() if key not in derived or derived[key] != value
            }
    return sections


def _without_redundant(resolved: dict[str, Any], run: Path) -> dict[str, Any]:
    """With no record of what was given, an optimizer key counts as derived if leaving it out changes nothing."""
    values = copy.deepcopy(resolved)
    stages = parse_config(values, run).stages

    def means_the_same() -> bool:
        try:
            return parse_config(values, run).stages == stages
        except DFKerasError:
            return False

    for stage in [values, *(values.get("stages") or [])]:
        section = stage.get("optimizer") or {}
        for key in list(section):
            value = section.pop(key)
            if not means_the_same():
                section[key] = value
    return values
