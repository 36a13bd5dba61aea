"""The `callbacks:` section: Keras' own callbacks, for which an epoch is `train.validate_every` steps."""

from pathlib import PurePath
from typing import Any, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, field_validator, model_validator

from dfkeras.settings.base import Settings


class _Monitoring(Settings):
    monitor: str = "val_loss"
    """The column of metrics.csv to watch."""
    mode: Literal["min", "max"] = "min"
    """Whether lower or higher is better."""


class _Waiting(_Monitoring):
    patience: int = Field(10, ge=0)
    """Epochs without improvement to put up with."""
    min_delta: float = Field(0, ge=0)
    """The least change that counts as one."""


class Reducing(_Waiting):
    factor: float = Field(0.1, gt=0, lt=1)
    """What the rate is then multiplied by."""
    cooldown: int = Field(0, ge=0)
    """Epochs to wait after that."""
    min_lr: float = Field(0, ge=0)
    """The lowest rate."""


class Saving(_Monitoring):
    filepath: str = "model.keras"
    """Within the run folder."""
    save_best_only: bool = False
    """Write only when `monitor` has improved."""

    @field_validator("filepath")
    @classmethod
    def _check_filepath(cls, text: str) -> str:
        if PurePath(text).anchor or ".." in PurePath(text).parts or not text.endswith(".keras"):
            raise ValueError("should be a .keras name within the run folder")
        return text


class Rates(Settings):
    rates: dict[NonNegativeInt, PositiveFloat]
    """The rate to change to, by epoch from 0."""


class CallbackSettings(Settings):
    EarlyStopping: _Waiting | None = None
    """Stop when a figure no longer improves: monitor, mode, patience, min_delta."""
    ReduceLROnPlateau: Reducing | None = None
    """Lower the rate then: the same keys, and factor, cooldown, min_lr."""
    LearningRateScheduler: Rates | None = None
    """Set the rate from a table: rates, such as {0: 1e-3, 50: 1e-4}."""
    ModelCheckpoint: Saving | None = None
    """Write a .keras file in the run folder: filepath, save_best_only, monitor, mode."""
    CSVLogger: Settings | None = None
    """Write each epoch's means to epochs.csv."""
    TensorBoard: Settings | None = None
    """Write scalars and previews to tensorboard/. Needs the tensorboard extra."""

    @model_validator(mode="before")
    @classmethod
    def _accept_list(cls, value: Any) -> Any:
        """As `augment` is written: a list of Name or {Name: {key: value}}. A bare name means its defaults."""
        entries = value if isinstance(value, list) else [value]
        if not all(isinstance(entry, str | dict) for entry in entries):
            return value
        named: Any = ({entry: {}} if isinstance(entry, str) else entry for entry in entries)
        return {name: {} if keys is None else keys for entry in named for name, keys in entry.items()}
