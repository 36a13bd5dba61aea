"""Settings that a script gives as keyword arguments."""

from typing import Any, TypeVar

from pydantic import ValidationError

from dfkeras.errors import DFKerasError, suggest
from dfkeras.settings.base import Settings

Checked = TypeVar("Checked", bound=Settings)


def from_arguments(kind: type[Checked], arguments: dict[str, Any], caller: str) -> Checked:
    """Validate the arguments of the function or class named `caller`."""
    try:
        return kind.model_validate(arguments)
    except ValidationError as failure:
        problems = [f"{caller}: {_explain(kind, error)}" for error in failure.errors()]
        raise DFKerasError("\n".join(problems)) from None


def _explain(kind: type[Settings], error: Any) -> str:
    reason = str(error["msg"]).removeprefix("Value error, ")
    if not error["loc"]:
        return reason
    name = error["loc"][0]
    if error["type"] == "extra_forbidden":
        return f"{name} is not an argument. {suggest(name, kind.model_fields)}"
    if error["type"] == "missing":
        return f"{name} is missing."
    return f"{name}={error['input']!r:.80} is refused. {reason}"
