"""Everything that is written or decided during a run."""

from dfkeras.callbacks.checkpoint import Checkpoint
from dfkeras.callbacks.epochs import Epochs
from dfkeras.callbacks.guard import CollapseGuard
from dfkeras.callbacks.held_out import HeldOut
from dfkeras.callbacks.metrics_log import MetricsLog
from dfkeras.callbacks.preview import Preview
from dfkeras.callbacks.progress import Progress
from dfkeras.callbacks.report import Report
from dfkeras.callbacks.stopping import Stop

__all__ = ["Checkpoint", "CollapseGuard", "Epochs", "HeldOut", "MetricsLog", "Preview", "Progress", "Report", "Stop"]
