"""How a run's settings and data differ from those of the checkpoint that it continues."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

# These change how samples are made ready, or what `evaluate` reports, but not what is learnt.
_WITHOUT_EFFECT = {"data.cache_mb", "data.warp_on_device", "data.kid_network"}


def changed_settings(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
    """Old and new values by dotted key. A key that the old settings did not have yet is no change."""
    return {
        f"{name}.{key}": (old[name][key], value)
        for name, section in new.items()
        for key, value in section.items()
        if old[name].get(key, value) != value
    }


@dataclasses.dataclass(frozen=True)
class Changes:
    """Paths are compared by their content, so moving the data is no change, and replacing it is one."""

    settings: dict[str, tuple[Any, Any]] = dataclasses.field(default_factory=dict)
    """Old and new values by dotted key."""
    new_content: frozenset[str] = frozenset()
    """The path keys under which there are other files now."""
    content_is_known: bool = False
    """A script's checkpoint, for one, does not know what it was trained on."""
    was_scored_alike: bool = True
    """False for a checkpoint with no ledger, in whose time a swap's val_loss covered one person."""

    @classmethod
    def between(cls, old: Mapping[str, Any], new: Mapping[str, Any]) -> Self:
        """From the notes of two checkpoints."""
        if "settings" not in old or "settings" not in new:
            return cls()
        settings = changed_settings(old["settings"], new["settings"])
        old_content, new_content = old.get("content", {}), new["content"]
        for key in new["first_weights"]:
            if all(settings.get(key, ())):  # they have moved, and are not read again
                settings.pop(key, None)
        replaced = set()
        for key, content in new_content.items():
            if key not in old_content:
                if key in settings:
                    replaced.add(key)
            elif old_content[key]["digest"] == content["digest"]:
                settings.pop(key, None)
            else:
                replaced.add(key)
        return cls(settings, frozenset(replaced), "content" in old, "ledger" in old)

    def in_section(self, section: str) -> bool:
        return any(key.startswith(f"{section}.") for key in self.settings.keys() - _WITHOUT_EFFECT)

    @property
    def alter_the_task(self) -> bool:
        return bool(self.new_content) or self.in_section("model") or self.in_section("data")

    @property
    def scores_compare(self) -> bool:
        """Whether a val_loss from before can be compared with those to come."""
        return self.was_scored_alike and not self.alter_the_task
