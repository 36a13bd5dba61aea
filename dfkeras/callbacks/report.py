"""report.html: one page that needs no other file."""

import base64
import contextlib
import html
import math
import time
from collections.abc import Mapping
from pathlib import Path
from string import Template

import numpy as np

from dfkeras.callbacks.base import Logs, StepCallback
from dfkeras.callbacks.preview import list_previews
from dfkeras.callbacks.progress import Progress
from dfkeras.callbacks.table import UnreadableTable, read_rows
from dfkeras.errors import DFKerasError, surviving
from dfkeras.files import PathLike, write_text
from dfkeras.media.images import encode_image, read_image, resize

_MOST_POINTS, _MOST_PREVIEWS, _PREVIEW_WIDTH = 400, 10, 1000
_COLORS = {"loss": "#3b82c4", "val_loss": "#e0772b"}
_LEFT, _WIDTH, _TOP, _HEIGHT = 50, 820, 15, 260


class Report(StepCallback):
    """Rewrites `report.html` from the `metrics.csv`, `previews/` and `config.yaml` of its folder.

    It does so every `every` steps, and at least every two minutes.

    Args:
        marks: labels by step, drawn on the loss curve.
        progress: where the speed and the time left come from.
    """

    def __init__(
        self,
        folder: PathLike,
        every: int = 500,
        marks: Mapping[int, str] | None = None,
        progress: Progress | None = None,
    ) -> None:
        super().__init__()
        self._folder = folder
        self.every = every
        self.marks = marks or {}
        self.progress = progress
        self._written_at = time.monotonic()

    @property
    def folder(self) -> Path:
        return Path(self._folder)

    def on_step(self, step: int, logs: Logs) -> None:
        if step % self.every == 0 or time.monotonic() - self._written_at > 120:
            self.write()

    def on_train_end(self, logs: Logs | None = None) -> None:
        self.write()

    def write(self) -> None:
        self._written_at = time.monotonic()
        if not self.is_chief:
            return
        with surviving("write report.html"):
            config = self.folder / "config.yaml"
            page = Template(Path(__file__).with_name("report.html").read_text(encoding="utf-8")).substitute(
                title=html.escape(self.folder.absolute().name),
                status=f"Step {self.step:,}. {self.progress.speed if self.progress else ''}",
                chart=loss_chart(self.folder / "metrics.csv", self.marks),
                previews=_previews(self.folder / "previews", self.step),
                config=html.escape(config.read_text(encoding="utf-8", errors="replace")) if config.is_file() else "",
            )
            write_text(self.folder / "report.html", page.encode(errors="replace").decode())  # a name may not be Unicode


def _previews(folder: Path, last_step: int) -> str:
    sheets = [(step, path) for step, path in list_previews(folder).items() if step <= last_step]
    tags = []
    for at in np.unique(np.linspace(0, len(sheets) - 1, min(len(sheets), _MOST_PREVIEWS)).round()):
        step, path = sheets[int(at)]
        try:
            sheet = read_image(path)
        except DFKerasError:  # cut short by a power failure
            continue
        if sheet.shape[1] > _PREVIEW_WIDTH:
            sheet = resize(sheet, _PREVIEW_WIDTH, len(sheet) * _PREVIEW_WIDTH // sheet.shape[1])
        data = base64.b64encode(encode_image(sheet, ".jpg", 85)).decode()
        tags.append(f'<img alt="step {step:,}" src="data:image/jpeg;base64,{data}">')
    return "\n".join(tags)


def loss_chart(metrics: Path, marks: Mapping[int, str]) -> str:
    """An SVG of the losses on a logarithmic scale."""
    points: dict[str, list[tuple[int, float]]] = {name: [] for name in _COLORS}
    with contextlib.suppress(UnreadableTable):  # the log sets such a file aside when it next writes
        for row in read_rows(metrics, "step"):
            for name in points:
                if 0 < (value := float(row.get(name) or 0)) < math.inf:
                    points[name].append((int(row["step"]), math.log10(value)))
    curves = {
        name: np.array([part.mean(axis=0) for part in np.array_split(np.array(pairs), min(len(pairs), _MOST_POINTS))])
        for name, pairs in points.items()
        if pairs
    }
    if not curves:
        return ""
    everything = np.vstack(list(curves.values()))
    last, low, high = (
        points["loss"][-1][0] if points["loss"] else 1,
        everything[:, 1].min() - 0.02,
        everything[:, 1].max() + 0.02,
    )

    def x(step: float) -> str:
        return f"{_LEFT + _WIDTH * step / last:.1f}"

    def y(value: float) -> str:
        return f"{_TOP + _HEIGHT * (high - value) / (high - low):.1f}"

    parts = []
    for value, step in zip(np.linspace(low, high, 5), np.linspace(0, last, 5), strict=True):
        parts.append(
            f'<path class="grid" d="M{_LEFT} {y(value)}h{_WIDTH}"/><text x="4" y="{y(value)}">{10**value:.3g}</text>'
        )
        parts.append(f'<text x="{x(step)}" y="295" text-anchor="middle">{step:,.0f}</text>')
    for step, label in marks.items():
        if step <= last:
            parts.append(
                f'<path class="mark" d="M{x(step)} {_TOP}v{_HEIGHT}"/>'
                f'<text x="{x(step)}" y="10">{html.escape(label)}</text>'
            )
    for position, (name, curve) in enumerate(curves.items()):
        line = " ".join(f"{x(step)},{y(value)}" for step, value in curve)
        parts.append(f'<polyline points="{line}" stroke="{_COLORS[name]}"/>')
        legend = f"{name} {10 ** curve[-1, 1]:.4g}"
        parts.append(f'<text x="{_LEFT + 130 * position}" y="315" style="fill:{_COLORS[name]}">{legend}</text>')
    return f'<svg viewBox="0 0 900 320" role="img" aria-label="Loss by step">{"".join(parts)}</svg>'
