"""From the arguments of `compile` to one built optimizer for each objective."""

from typing import TYPE_CHECKING, Any

import keras

from dfkeras.errors import DFKerasError, suggest
from dfkeras.optimizers import build_optimizer, unwrap
from dfkeras.optimizers.fusing import fuse_updates
from dfkeras.optimizers.replicas import allow_own_updates
from dfkeras.settings.training import OptimizerSettings
from dfkeras.training.optimizer_group import OptimizerGroup

if TYPE_CHECKING:
    from dfkeras.training.model import Model

_PRESETS = ("default", "deepfacelab")
_METRICS_ADVICE = 'Return each from loss_terms under "scores", as in {"scores": {"psnr": psnr}}, to have it logged.'
_UNUSED_ARGUMENTS = {
    "loss": (None, "A family's losses are those of its loss_terms method. Override that to change them."),
    "loss_weights": (None, "Weigh the terms in the family's settings, or in its loss_terms method."),
    "metrics": (None, _METRICS_ADVICE),
    "weighted_metrics": (None, _METRICS_ADVICE),
    "steps_per_execution": (1, "Checkpoints, logs and phases need every step, so it must be 1."),
    "auto_scale_loss": (True, "The loss is scaled whenever the precision is mixed_float16."),
}
"""The other arguments of Keras' `compile`, each with its default and with what to do in its place."""


def refuse_unused_arguments(arguments: dict[str, Any]) -> None:
    for name, value in arguments.items():
        if name not in _UNUSED_ARGUMENTS:
            choices = ("optimizer", "preset", "accumulate", "run_eagerly", "jit_compile")
            raise DFKerasError(f"compile has no argument {name!r}. {suggest(name, choices)}")
        default, advice = _UNUSED_ARGUMENTS[name]
        if value not in (default, [], ()):
            raise DFKerasError(f"compile does not take {name}. {advice}")


def choose_optimizers(model: "Model", optimizer: Any, preset: str) -> dict[str, Any]:
    """An optimizer, its name or its settings, for each objective."""
    if preset not in _PRESETS:
        raise DFKerasError(f"There is no preset {preset!r}. {suggest(preset, _PRESETS)}")
    objectives = list(model.objectives())
    if isinstance(optimizer, dict):
        given = optimizer
    else:
        given = {name: copy_of(optimizer) for name in objectives[1:]} | {objectives[0]: optimizer}
    for name in given:
        if name not in objectives:
            raise DFKerasError(f"This model has no objective {name!r}. {suggest(name, objectives)}")
    default = OptimizerSettings(**model.Settings.recipe(preset, {}).get("optimizer", {}))
    return {name: given.get(name) or default for name in objectives}


def build_optimizers(
    model: "Model", choices: dict[str, Any], weights: dict[str, list[keras.Variable]]
) -> OptimizerGroup:
    """Call it in the scope of the model's strategy. Both dicts are by objective."""
    members = {}
    for name, choice in choices.items():
        members[name] = _make_optimizer(model, choice)
        members[name].build(weights[name])
        allow_own_updates(members[name].variables)
    return OptimizerGroup(members)


def copy_of(optimizer: Any) -> Any:
    """An optimizer with the same settings and no state."""
    if isinstance(optimizer, keras.Optimizer):
        return type(optimizer).from_config(optimizer.get_config())
    return optimizer


def _make_optimizer(model: "Model", choice: Any) -> keras.Optimizer:
    if isinstance(choice, OptimizerSettings):
        optimizer = build_optimizer(choice, model.seed)
    else:
        try:
            optimizer = keras.optimizers.get(choice)
        except ValueError as error:
            raise DFKerasError(f"{choice!r} is not a Keras optimizer, nor the name of one.") from error
    if optimizer._distribution_strategy is not model.distribute_strategy:  # made outside the scope
        optimizer = copy_of(optimizer)
    fuse_updates(list(unwrap(optimizer))[-1])
    scales_loss = any(isinstance(each, keras.optimizers.LossScaleOptimizer) for each in unwrap(optimizer))
    if scales_loss and not isinstance(optimizer, keras.optimizers.LossScaleOptimizer):
        raise DFKerasError("LossScaleOptimizer must be outermost. Leave it out: it is added when needed.")
    if model.precision == "mixed_float16" and not scales_loss:
        return keras.optimizers.LossScaleOptimizer(optimizer)
    return optimizer
