"""Making a run from a DeepFaceLab model. The model's own files are only read."""

import functools
import logging
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from dfkeras.config import Config, parse_config
from dfkeras.config.families import model_class
from dfkeras.config.fixed import fixed_settings
from dfkeras.config.given import Given
from dfkeras.config.reading import apply_overrides, blaming
from dfkeras.errors import DFKerasError, abridge
from dfkeras.files import PathLike
from dfkeras.interop.model_folder import ModelFolder
from dfkeras.interop.options import translate
from dfkeras.interop.weight_names import OPTIMIZER_FILES, SLOTS, Stored, stored_as
from dfkeras.outputs import Output
from dfkeras.runs.folder import RunFolder

log = logging.getLogger(__name__)


def import_model(source: PathLike, run: PathLike, *overrides: str) -> None:
    """Take over options, weights, optimizer state, iteration count and loss history.

    The run's data is `data_src/aligned` and `data_dst/aligned` of DeepFaceLab's workspace, unless
    overrides such as `"data.src=faces"` say otherwise.
    """
    files, run = ModelFolder.find(Path(source).expanduser()), Path(run).expanduser()
    output = Output(run, [files.folder], overwrite=None)
    has_record = files.family != "xseg" or files.path("data").exists()
    record = files.read("data") if has_record else {"iter": 1, "options": {}}
    if not has_record and not any(each.startswith("model.face_type=") for each in overrides):
        raise DFKerasError(
            "Without XSeg_data.dat the face type is unknown. Add model.face_type=wf, or whichever it is."
        )
    step, options = record.get("iter"), record.get("options")
    if not isinstance(step, int) or not isinstance(options, dict) or not 0 < step < 2**31:
        raise DFKerasError(
            f"{files.path('data')} records no training, so DeepFaceLab would start this model afresh too."
        )
    config, notes = _config(files, options, step, run, overrides, has_record)
    model = _Transfer(files, config).model

    from dfkeras.callbacks.table import write_rows
    from dfkeras.training.state import named_state

    model.step.assign(step)
    stage, given = config.stage_at(step)[0], Given.of(config)
    with output.publishing() as partial:
        folder = RunFolder(partial)
        folder.write_config(config, given)
        columns = ["step", "seconds", "loss", "val_loss"] + ["src_loss", "dst_loss"] * (files.family != "xseg")
        history = _history(record.get("loss_history"), step, stage.train.log_every, columns[4:])
        write_rows(partial / "metrics.csv", columns, history)
        arrays = {name: variable.value for name, variable in named_state(model).items()}
        folder.checkpoints.write(step, arrays, {"settings": stage.to_dict(), "given": given.model_dump()})
    for note in notes:
        log.warning("Not honoured exactly: %s", note)
    log.info("Imported %s at step %d. Continue with: dfkeras fit %s", files.prefix, step, run)


def _config(
    files: ModelFolder, options: dict[str, Any], step: int, run: Path, overrides: tuple[str, ...], has_record: bool
) -> tuple[Config, list[str]]:
    values, notes = translate(files.family, options, step)
    src, dst = (str(files.folder.absolute().parent / f"data_{side}" / "aligned") for side in ("src", "dst"))
    values["data"] |= {"images": [src, dst]} if files.family == "xseg" else {"src": src, "dst": dst}
    if files.family == "xseg":
        weights = files.read("256")
        if "conv_center/conv/weight:0" in weights:
            raise DFKerasError("This XSeg is from before May 2021: a network that DeepFaceLab itself no longer opens.")
        values["model"]["width"] = getattr(weights.get("conv01/conv/bias:0"), "size", 32)
    elif files.path("GAN").exists() and not values["model"].get("gan_power"):
        notes.append(f"{files.path('GAN').name} is left behind, as gan_power is 0; add model.gan_power=0.1 to take it")
    values["output"] = str(run)
    with blaming(files.path("data")):
        # Only the settings that the weights depend on: an override may be there to mend any other.
        fixed_only = {"model": {"type": files.family} | fixed_settings(values["model"]), "train": {}, "optimizer": {}}
        trained = parse_config(values | fixed_only).stages[0].to_dict()["model"]
        if not has_record:
            del trained["face_type"]
        config = parse_config(apply_overrides(values, overrides) | {"output": str(run)}, trained=trained)
    if config.init_from:
        raise DFKerasError("An imported model has its weights already, so it cannot take init_from.")
    return config, notes


class _Transfer:
    """A compiled model, filled from DeepFaceLab's files."""

    def __init__(self, files: ModelFolder, config: Config) -> None:
        stage = config.stages[0]
        self.files, self.read = files, functools.lru_cache(1)(files.read)
        self.model = model_class(stage.family)(precision="float32", **stage.model.model_dump())
        self.model.compile(stage.optimizer)
        deep = "t" in getattr(stage.model, "options", "t")
        self.stored = functools.partial(stored_as, family=stage.family, deep_encoder=deep)
        restarted = [name for name in self.model.networks if not self._take_network(name)]
        for objective in self.model.objectives().keys() - restarted:
            self._take_optimizer(objective)

    def _array(self, file: str, key: str, stored: Stored, shape: tuple[int, ...]) -> np.ndarray:
        array, path = self.read(file).get(key), self.files.path(file)
        if not isinstance(array, np.ndarray):
            raise DFKerasError(f"{path} lacks {key}.")
        if array.squeeze().shape != tuple(side for side in shape if side != 1):
            raise DFKerasError(f"{path}: {key} is {array.shape}, but the model's options call for {shape}.")
        if not np.isfinite(array).all():
            raise DFKerasError(f"{path}: {key} is not finite, so this save has collapsed. Try one of its autobackups.")
        return stored.to_rgb(array.reshape(shape).astype(np.float32))

    def _take_network(self, name: str) -> bool:
        weights = [(weight, self.stored(weight.path)) for weight in self.model.networks[name].weights]
        file = weights[0][1].file
        unused = sorted(map(str, self.read(file).keys() - {f"{stored.key}:0" for _, stored in weights}))
        try:
            arrays = [self._array(file, f"{stored.key}:0", stored, tuple(weight.shape)) for weight, stored in weights]
            if unused:
                raise DFKerasError(
                    f"{self.files.path(file)} holds weights that its options do not call for: {abridge(unused, 3)}."
                )
        except DFKerasError as error:
            if name != "gan":
                raise
            log.warning("Starting a new discriminator; the stored one may be from before July 2021. %s", error)
            return False
        for (weight, _), array in zip(weights, arrays, strict=True):
            weight.assign(array)
        return True

    def _take_optimizer(self, objective: str) -> None:
        from dfkeras.optimizers import unwrap
        from dfkeras.training.state import optimizer_id, slot_name

        *_, optimizer = unwrap(self.model.optimizer[objective])
        file, slots = OPTIMIZER_FILES[objective], SLOTS.get(optimizer_id(optimizer), {})
        arrays = self.read(file) if self.files.path(file).exists() else {}
        variables, taken = {variable.name: variable for variable in optimizer.variables}, 0
        for weight in optimizer._trainable_variables:
            stored = self.stored(weight.path)
            for ours, theirs in slots.items():
                if (key := f"{theirs}_{stored.scope}/{stored.key}_0:0") in arrays:
                    variables[slot_name(weight.path, ours)].assign(self._array(file, key, stored, tuple(weight.shape)))
                    taken += 1
        if taken and isinstance(iterations := arrays.get("iters:0"), int):
            optimizer.iterations.assign(iterations % 2**31)
        if not taken:
            log.warning("%s has no state for this optimizer, which starts afresh.", self.files.path(file))


def _history(history: Any, step: int, every: int, names: list[str]) -> Iterator[dict[str, Any]]:
    rows = history[-step:] if isinstance(history, list) else []
    first = step - len(rows)
    try:
        for start in range(0, len(rows), every):
            chunk = [row[:2] for row in rows[start : start + every]]
            means = [math.fsum(column) / len(chunk) for column in zip(*chunk, strict=False)]
            values = {"loss": sum(means)} | dict(zip(names, means, strict=False))
            yield {"step": first + start + len(chunk), "seconds": 0} | {k: f"{v:.6g}" for k, v in values.items()}
    except (TypeError, ValueError, OverflowError):
        log.warning("The loss history is damaged from step %d on, and is left out from there.", first + start)
