"""The paper's eight UCI sets, and its figures."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..harness.machine import data_file

# A numeric column with more values than this is cut at its quantiles into `BINS` categories.
MOST_LEVELS, BINS = 11, 5


@dataclass(frozen=True)
class Source:
    files: tuple[str, ...]
    label: int
    # Oza and Russell (2001), Table 3: naive Bayes alone, bagging, online bagging, AdaBoost and
    # online boosting.
    published: tuple[float, ...]
    has_id: bool = False
    header_lines: int = 0


SETS = {
    "Promoters": Source(
        ("promoters-columns.csv",), -1, (0.8774, 0.8354, 0.8401, 0.8455, 0.7483), has_id=True
    ),
    "Balance": Source(
        ("balance-scale.arff",), -1, (0.9072, 0.9062, 0.9067, 0.8686, 0.8747), header_lines=66
    ),
    "Soybean": Source(
        ("soybean-large.data", "soybean-large.test"), 0, (0.7497, 0.7487, 0.7471, 0.7184, 0.7315)
    ),
    "Breast": Source(
        ("breast-cancer-wisconsin.data",), -1, (0.9679, 0.9698, 0.9692, 0.9501, 0.9533), has_id=True
    ),
    "German": Source(("german.csv",), -1, (0.7410, 0.7437, 0.7437, 0.7318, 0.7110)),
    "Car": Source(("car.data",), -1, (0.8569, 0.8532, 0.8547, 0.9017, 0.8967)),
    "Chess": Source(
        ("kr-vs-kp.arff.gz",), -1, (0.8757, 0.8759, 0.8749, 0.9517, 0.9476), header_lines=152
    ),
    "Mushroom": Source(("agaricus-lepiota.data.gz",), 0, (0.9966, 0.9966, 0.9966, 0.9999, 0.9987)),
}


def _codes(column: Any) -> Any:
    if pd.api.types.is_numeric_dtype(column) and column.nunique() > MOST_LEVELS:
        return pd.qcut(column, BINS, labels=False, duplicates="drop")
    return pd.factorize(column, sort=True)[0]


def load(name: str) -> tuple[Any, Any, int | None]:
    """Category codes, classes, and where the test part starts if the set has its own.

    A missing value is a category.
    """
    source = SETS[name]
    options = {"header": None, "skiprows": source.header_lines, "comment": "%", "quotechar": "'"}
    parts = [pd.read_csv(data_file(f"uci/{file}"), **options) for file in source.files]
    frame = pd.concat([part.astype(str) for part in parts]) if parts[1:] else parts[0]
    y = _codes(frame.pop(frame.columns[source.label]).astype(str))
    X = np.column_stack([_codes(frame[column]) for column in frame.columns[source.has_id :]])
    return X, y, len(parts[0]) if parts[1:] else None
