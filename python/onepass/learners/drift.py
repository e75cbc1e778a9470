"""Detecting a change in the mean of a stream."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._core import Detector
from ..inputs import arrays

__all__ = ["ADWIN"]


class ADWIN:
    """Adaptive windowing (Bifet and Gavaldà 2007), for values of the order of 1, such as errors.

    Every 32 values it tests whether an older and a newer part of its window differ in mean, and
    drops old values until none do. It reports each change once, though dropping all the values
    from before it can take several tests. Its memory grows with the logarithm of the window.

    Parameters
    ----------
    delta : float
        A bound on the chance of a false alarm at each test.
    """

    def __init__(self, delta: float = 0.002) -> None:
        self._detector = Detector(delta)

    def __repr__(self) -> str:
        return f"ADWIN(delta={self.delta})"

    def update(self, x: float) -> bool:
        """Add a value, and return whether a change was found."""
        return self._detector.update(x)

    def update_many(self, values: Any) -> NDArray[np.intp]:
        """Add values in order, and return the positions at which a change was found."""
        values = np.asarray(values)
        if values.ndim != 1:
            raise ValueError(f"values must be a vector; got shape {values.shape}")
        numbers = arrays.targets(values, labels=False, several=False)
        return np.array(self._detector.update_many(numbers), dtype=np.intp)

    @property
    def drift_detected(self) -> bool:
        """Whether the last call found a change."""
        return self._detector.changed

    @property
    def delta(self) -> float:
        """The bound on false alarms."""
        return self._detector.summary()[0]

    @property
    def width(self) -> int:
        """The number of values in the window."""
        return self._detector.summary()[1]

    @property
    def estimation(self) -> float:
        """The mean of the window."""
        return self._detector.summary()[2]

    @property
    def variance(self) -> float:
        """The variance of the window."""
        return self._detector.summary()[3]

    @property
    def n_detections(self) -> int:
        """How many changes it has found."""
        return self._detector.summary()[4]
