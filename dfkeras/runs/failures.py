"""TensorFlow's failures during a run, as errors that say what to do."""

import contextlib
import os
import re
from collections.abc import Iterator

import tensorflow as tf

from dfkeras.errors import DFKerasError

MEMORY_ADVICE = "Raise train.accumulate or lower train.batch_size; for a new run, lower model.resolution or the widths."


@contextlib.contextmanager
def explaining_failures() -> Iterator[None]:
    try:
        yield
    except (tf.errors.ResourceExhaustedError, MemoryError) as error:
        raise DFKerasError(f"Out of memory. {MEMORY_ADVICE} The checkpoints are unharmed.") from error
    except tf.errors.OpError as error:
        if ours := re.search(r"DFKerasError: (.*)", error.message):  # raised in the input pipeline
            raise DFKerasError(ours[1]) from error
        if isinstance(error, tf.errors.DataLossError):
            raise DFKerasError(f"A TFRecord file is damaged: {error.message.rpartition('}}')[2].strip()}") from error
        if "TF_CONFIG" in os.environ and re.search(r"[Cc]ollective|/job:(worker|chief)|[Cc]oordination", error.message):
            raise DFKerasError(
                f"Lost contact with another worker ({type(error).__name__}). Start all workers again, "
                "and they will continue from the last checkpoint."
            ) from error
        raise
