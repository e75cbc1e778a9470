"""Replaying and scoring logs on the workers of a Dask cluster or of any `Executor`.

Users reach this through ``executor=`` and ``--scheduler``. Every task is a pure function of its
arguments and its files, so one that is lost with its worker can simply be run again.
"""

from ._runs import predict, replay

__all__ = ["predict", "replay"]
