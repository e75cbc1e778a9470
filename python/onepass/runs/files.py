"""The checks on a run's files, made before any work."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Mapping

from .._core import Checkpoint, Outputs
from ..inputs import sources
from ..inputs.sources import Input
from .arguments import Path


def identity(file: Path | int) -> object:
    """Equal for all names of one file, also before it exists. Pipes and devices have none."""
    try:
        found = os.stat(file)
    except OSError:
        return None if isinstance(file, int) else os.path.realpath(file)
    return (found.st_dev, found.st_ino) if stat.S_ISREG(found.st_mode) else None


def check_outputs(inputs: Iterable[Input], outputs: Mapping[str, Path | None]) -> None:
    """Refuse an output that cannot be written, or that would replace an input."""
    files = [value if kind == "path" else 0 for kind, value in inputs if kind in ("path", "stdin")]
    taken = dict.fromkeys(map(identity, files), "an input")
    for option, path in outputs.items():
        if path is None or (option == "predictions" and (path == "-" or identity(path) is None)):
            continue
        if path == "-":
            raise ValueError(f"the {option} cannot go to standard output; name a file")
        if option != "predictions" or not os.path.islink(path):  # as /dev/stdout is
            Outputs.check(path)
        if identity(path) in taken:
            raise ValueError(
                f"the {option} would replace {os.fsdecode(path)}, which is "
                f"{taken[identity(path)]}; choose another file"
            )
        taken[identity(path)] = f"where the {option} goes"


def is_checkpoint(path: Path) -> bool:
    """Whether an existing file is a checkpoint."""
    with open(path, "rb") as file:
        return file.read(len(Checkpoint.SIGNATURE)) == Checkpoint.SIGNATURE


def checkpoint_files(checkpoint: Path | None) -> dict[str, str]:
    """The files that a checkpoint consists of, by what messages call them."""
    if checkpoint is None:
        return {}
    name = os.fsdecode(checkpoint)
    return {"checkpoint": name, "checkpoint's predictions": f"{name}.predictions"}


def check_new_checkpoint(checkpoint: Path, source: object) -> None:
    """Refuse a checkpoint that could not be resumed, or that would replace something of value."""
    name = os.fsdecode(checkpoint)
    for file in checkpoint_files(checkpoint).values():
        if sources.would_read(source, file):
            raise ValueError(
                f"{file} would be read as part of the log, so the run could not be resumed; "
                "put the checkpoint in another folder"
            )
    if not os.path.exists(name) or not os.path.getsize(name):
        return
    if not is_checkpoint(name):
        raise ValueError(f"{name} exists and is not a checkpoint; choose another file")
    if not Checkpoint.load(name).finished:
        raise ValueError(f"{name} holds an unfinished run; go on with --resume, or delete it")


def without_checkpoint(inputs: list[Input], checkpoint: Path) -> list[Input]:
    """The inputs but for the files of `checkpoint`, which a shell may have matched with them."""
    own = set(map(identity, checkpoint_files(checkpoint).values()))
    return [each for each in inputs if each.kind != "path" or identity(each.value) not in own]
