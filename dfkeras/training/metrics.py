"""Loss terms as Keras metrics."""

import math

import keras


class TermMean(keras.Metric):
    """The mean of a term's finite values.

    It lives on the host, so reading it neither waits for other machines nor adds to what is saved.
    """

    def __init__(self, name: str) -> None:
        super().__init__(name=name)
        self.reset_state()

    def update_state(self, value: float, weight: int = 1) -> None:
        if math.isfinite(value):
            self.total += weight * value
            self.count += weight

    def result(self) -> float:
        return self.total / self.count if self.count else math.nan

    def reset_state(self) -> None:
        self.total, self.count = 0.0, 0


class TermMeans:
    """A metric for each term that has been logged."""

    def __init__(self) -> None:
        self.by_name: dict[str, TermMean] = {}

    def update(self, logs: dict[str, float], weight: int = 1) -> None:
        for name, value in logs.items():
            if name not in self.by_name:
                self.by_name[name] = TermMean(name)
            self.by_name[name].update_state(value, weight)
