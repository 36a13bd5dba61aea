"""The `train:`, `optimizer:` and `init_from:` sections."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from dfkeras.settings.base import Location, Settings

Precision = Literal["auto", "float32", "mixed_bfloat16", "mixed_float16"]
ScheduleShape = Literal["constant", "cosine", "linear", "step", "cycle"]
FALLING_SCHEDULES = ("cosine", "linear")


class TrainSettings(Settings):
    steps: int = Field(100_000, ge=0)
    """The total number of steps, counting those already taken."""
    batch_size: int = Field(8, ge=1, le=65_536)
    """Pictures a step on each side, over all devices together."""
    accumulate: int = Field(1, ge=1)
    """Take each device's share of a batch in this many slices: the same result in less memory."""
    seed: int = Field(0, ge=0, lt=2**31)
    """Decides the first weights, the data order and all noise."""
    precision: Precision = "auto"
    """The number type of the networks; auto takes the fastest that the device has."""
    devices: Literal["auto"] | list[str] = "auto"
    """All GPUs, or else the CPU; or a list such as [gpu:0, gpu:1]."""
    eager: bool = False
    """Run without tracing, so that a debugger can step through the model."""
    log_every: int = Field(10, ge=1)
    """Steps between rows of metrics.csv."""
    validate_every: int = Field(200, ge=1)
    """Steps between scorings of the held-out pictures."""
    preview_every: int = Field(500, ge=1)
    """Steps between preview sheets."""
    save_every: int = Field(1000, ge=1)
    """Steps between checkpoints."""
    save_minutes: float = Field(15, gt=0)
    """The longest time between checkpoints."""
    keep_checkpoints: int = Field(3, ge=2)
    """How many of the newest checkpoints to keep, besides those that always stay."""
    collapse_guard: bool = True
    """Roll back to the last healthy checkpoint when the loss blows up."""
    worker_timeout: float = Field(600, gt=0)
    """Seconds to wait for another machine before giving up."""

    @field_validator("devices", mode="before")
    @classmethod
    def _check_devices(cls, devices: Any) -> Any:
        if devices == "auto":
            return devices
        names = [str(name).lower() for name in (devices if isinstance(devices, list) else [devices])]
        names = [f"{name}:0" if name in ("cpu", "gpu") else name for name in names]
        valid = all(re.fullmatch(r"(cpu|gpu):\d{1,2}", name) for name in names)
        if not valid or len({name[:3] for name in names}) != 1 or len(set(names)) < len(names):
            raise ValueError("should be auto, or distinct devices of one kind such as [gpu:0, gpu:1]")
        return names


class OptimizerSettings(Settings):
    name: Literal["spectral", "adam", "adamw", "adabelief", "rmsprop", "lion", "sgd"] = "adam"
    """spectral is our own, adabelief and rmsprop are DeepFaceLab's; the rest are Keras'."""
    learning_rate: float = Field(3e-4, gt=0)
    """The peak rate."""
    betas: tuple[Annotated[float, Field(ge=0, lt=1)], Annotated[float, Field(ge=0, lt=1)]] = (0.9, 0.999)
    """Decay of the two moments, for the optimizers that have both."""
    clip_norm: float | None = Field(None, gt=0)
    """Limit on the norm of the whole gradient, after it is summed over devices."""
    lr_dropout: float = Field(0, ge=0, lt=1)
    """The share of weight updates dropped at each step. DeepFaceLab's switch means 0.7."""
    average_decay: float = Field(0, ge=0, lt=1)
    """Decay of the moving average of the weights that results come from; 0 keeps no average."""
    warmup_steps: int = Field(0, ge=0)
    """Steps over which the rate first rises from zero."""
    schedule: ScheduleShape = "constant"
    """cosine and linear fall to zero, step halves the rate, cycle swings to zero and back."""
    schedule_steps: int | None = Field(None, ge=1)
    """The length of that fall, stair or swing. A fall lasts to train.steps by default."""
    schedule_start: int = Field(0, ge=0)
    """Steps for which the rate holds first. The schedule of a stage begins with that stage by default."""

    @model_validator(mode="after")
    def _check_schedule(self) -> Self:
        if self.schedule != "constant" and self.schedule_steps is None:
            raise ValueError(f"schedule {self.schedule!r} needs schedule_steps")
        return self


class InitFromSettings(Settings):
    run: Location
    """The run, checkpoint or .keras file whose weights a new run starts from."""
    parts: list[str] | None = None
    """The networks to take, such as [encoder, decoder]; by default all that both models have."""
    freeze: list[str] = []
    """Networks that do not train."""

    @model_validator(mode="before")
    @classmethod
    def _accept_bare_path(cls, value: Any) -> Any:
        return value if isinstance(value, dict | cls) else {"run": value}
