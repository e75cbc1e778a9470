"""Users' containers in the few forms that the core reads. The core checks the values."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

from .lazy_numpy import np

if TYPE_CHECKING:
    from numpy.typing import NDArray


# A frame with fewer cells is cheaper to copy whole than to take apart.
_SMALL_FRAME = 1 << 18


@cache
def _readable() -> frozenset[np.dtype[Any]]:
    """The types that the core reads in place."""
    return frozenset(map(np.dtype, "?bBhHiIlLqQfd"))


def matrix(X: Any) -> Any:
    """An array, a list of column arrays, or a CSR matrix's parts."""
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype in _readable() and X.shape[1]:
        return X
    if hasattr(X, "tocsr") and X.ndim == 2 and X.shape[1]:
        X = X.tocsr()
        return _numbers(X.data), np.ascontiguousarray(X.indices), X.indptr, X.shape
    if hasattr(X, "columns") and hasattr(X, "to_numpy"):
        return _frame(X)
    if isinstance(X, list) and X and isinstance(X[0], Mapping):
        raise _needs_pipeline("X holds dicts")
    return _converted(X)


def _converted(X: Any) -> NDArray[Any]:
    from sklearn.utils import check_array

    if np.ma.isMaskedArray(X):
        X = np.ma.filled(X.astype(np.float64), np.nan)
    return _numbers(check_array(X, ensure_all_finite=False, ensure_min_samples=0, input_name="X"))


def _frame(X: Any) -> Any:
    if 0 < X.shape[0] * X.shape[1] < _SMALL_FRAME:
        whole = X.to_numpy()
        if whole.dtype in _readable():
            return whole
    columns = X.get_columns() if hasattr(X, "get_columns") else [c for _, c in X.items()]
    return [_column(column) for column in columns] or _converted(X)


def _column(column: Any) -> NDArray[Any]:
    values = column.to_numpy()
    if values.dtype in _readable() or values.dtype.kind == "f":
        return _numbers(values)
    try:
        if values.dtype.kind == "O":
            filled = column.to_numpy(na_value=np.nan) if hasattr(column, "isna") else values
            return _numbers(filled)
    except (TypeError, ValueError):
        pass
    raise _needs_pipeline(f"column {column.name!r} of X holds {column.dtype} values")


def _numbers(values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    return values if values.dtype in _readable() else values.astype(np.float64)


def _needs_pipeline(cause: str) -> ValueError:
    return ValueError(
        f"{cause}, and a bare learner takes numbers; "
        "for raw records use onepass.Pipeline(onepass.Encoder(), learner)"
    )


def one_row(x: Any, known: list[str] | None = None) -> Any:
    """One event that is neither a numeric vector nor a list of numbers, as a matrix.

    The names of a frame or a pandas series must be the `known` ones.
    """
    if isinstance(x, Mapping):
        raise _needs_pipeline("x is a dict")
    if known is not None:
        is_series = hasattr(x, "iloc") and x.ndim == 1
        if (names := _all_strings(x.index) if is_series else column_names(x)) is not None:
            check_names(names, known)
    if not hasattr(x, "shape"):
        x = np.asarray(x)
    if len(x.shape) == 1:
        x = (x.to_numpy() if hasattr(x, "to_numpy") else x).reshape(1, -1)
    if x.shape[:-1] != (1,):
        raise ValueError(f"x must be one row; got shape {x.shape}")
    return matrix(x)


def column_names(X: Any) -> list[str] | None:
    """A frame's column names, if they are all strings."""
    columns = getattr(X, "columns", None)
    return None if columns is None else _all_strings(columns)


def _all_strings(labels: Any) -> list[str] | None:
    names = list(labels)
    return names if all(isinstance(name, str) for name in names) else None


def check_names(names: list[str], known: list[str] | None) -> None:
    """Refuse a frame whose columns differ from the ones that were learned."""
    if known is None or names == known:
        return
    differences = {
        "unseen at fit time": set(names) - set(known),
        "seen at fit time, yet now missing": set(known) - set(names),
    }
    details = "".join(
        f"Feature names {kind}:\n" + "".join(f"- {name}\n" for name in sorted(found)[:5])
        for kind, found in differences.items()
        if found
    )
    # Programs written for scikit-learn match on this wording.
    raise ValueError(
        "The feature names should match those that were passed during fit.\n"
        + (details or "Feature names must be in the same order as they were in fit.\n")
    )


def targets(y: Any, *, labels: bool, several: bool) -> NDArray[Any]:
    """`y` as an array: a vector, unless `several` targets per row are taken."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None")
    values = np.asarray(y)
    if values.dtype.kind == "U" and isinstance(y, list):
        values = np.array(y, dtype=object)  # NumPy would turn a stray NaN into the class "nan"
    if values.ndim != 1 and not (several and values.ndim == 2):
        from sklearn.utils import column_or_1d

        values = column_or_1d(values, warn=True)
    return values if labels and values.dtype.kind != "c" else _numbers(values)


def weights(sample_weight: Any, X: Any) -> NDArray[Any] | None:
    """`sample_weight` as a vector; a single number stands for every row of `X`."""
    if sample_weight is None:
        return None
    values = _numbers(np.asarray(sample_weight))
    if values.ndim == 0:
        return np.broadcast_to(values, X.shape[0] if hasattr(X, "shape") else len(X))
    if values.ndim != 1:
        raise ValueError(f"sample_weight must hold one number per row; got shape {values.shape}")
    return values
