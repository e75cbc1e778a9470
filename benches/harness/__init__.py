"""What a benchmark case is made of."""

from .machine import (
    cache_dir,
    cached,
    command,
    data_file,
    onepass_command,
    repeated,
    replay_run,
    require,
)
from .model import Figure, Missing, NoQuality, Quality, Run, Timed, Work, case, peer

__all__ = [
    "Figure",
    "Missing",
    "NoQuality",
    "Quality",
    "Run",
    "Timed",
    "Work",
    "cache_dir",
    "cached",
    "case",
    "command",
    "data_file",
    "onepass_command",
    "peer",
    "repeated",
    "replay_run",
    "require",
]
