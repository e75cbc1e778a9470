"""A worker's view of a model file that is replaced now and then."""

from __future__ import annotations

import logging
import os
import stat
import tempfile
import threading
import time
from typing import Any

from .._core import BanditCore, Core
from ..inputs.model_files import file_kind
from .loading import wrap

# A file that could not be loaded is tried again after this long, even if it has not changed.
_RETRY_SECONDS = 5.0


class Watcher:
    """The frozen scorer of whatever model was last saved at `path`.

    It imports no scikit-learn, and the processes of one user on one machine share one copy of the
    weights. The file may hold a model, a bandit, a frozen one of those, or a `Live`.

    Attributes
    ----------
    error : Exception or None
        Why the file at `path` is not the one being served, if it is not.

    Examples
    --------
    >>> watcher = op.Watcher("clicks.onepass")  # doctest: +SKIP
    >>> watcher.current().predict_proba_one({"site": "a"})  # doctest: +SKIP
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.path.abspath(path)
        self.error: Exception | None = None
        self._seen = _version(self.path)
        self._scorer = _load(self.path)
        self._retry_at = 0.0
        # By process, because a fork may copy a lock that is held.
        self._loading: dict[int, threading.Lock] = {}

    def current(self) -> Any:
        """The scorer for one request. A file that has changed is loaded first.

        Meanwhile other threads get the old scorer. So does this one if the file is damaged or
        gone: that is logged, and kept in `error`.
        """
        version = _version(self.path)
        if version != self._seen or (self.error and time.monotonic() > self._retry_at):
            lock = self._loading.setdefault(os.getpid(), threading.Lock())
            if lock.acquire(blocking=False):
                try:
                    self._reload(version)
                finally:
                    lock.release()
        return self._scorer

    def _reload(self, version: object) -> None:
        try:
            self._scorer, self.error = _load(self.path), None
        except (OSError, ValueError) as error:
            if version != self._seen:
                logging.getLogger("onepass").warning("the old model goes on serving: %s", error)
            self.error, self._retry_at = error, time.monotonic() + _RETRY_SECONDS
        self._seen = version

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path,)

    def __repr__(self) -> str:
        return f"Watcher({self.path!r})"


def _version(path: str) -> object:
    """Something that differs once the file has been replaced or written to."""
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


def _load(path: str) -> Any:
    is_bandit, is_live = file_kind(path)
    return wrap((BanditCore if is_bandit else Core).load_shared(path, _shared_folder(), is_live))


def _shared_folder() -> str | None:
    """The folder for unpacked weights, unless it cannot be made or others could get into it."""
    user = os.getuid() if hasattr(os, "getuid") else None
    try:
        folder = os.path.join(tempfile.gettempdir(), f"onepass-weights-{user or 0}")
        os.makedirs(folder, mode=0o700, exist_ok=True)
        found = os.lstat(folder)
    except OSError:
        return None
    # On Windows the temporary folder is the user's own.
    is_private = user is None or (found.st_uid == user and not found.st_mode & 0o077)
    return folder if is_private and stat.S_ISDIR(found.st_mode) else None
