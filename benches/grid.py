"""One race for each interface, given a learner and its peers. `cases/learners.py` is the table.

Every contender predicts each row and learns it, on the same rows:

| interface | onepass | a peer |
|---|---|---|
| batch | `progressive`; against scikit-learn, `partial_fit` and `predict` | from memory |
| one_event | `predict_one` and `learn_one`, after some rows | on events in its own form |
| replay | `op.replay` on a CSV | reads the log in this process |
| command | `onepass replay`, on the CSV many times over | the same, so it has no start-up |
"""

from __future__ import annotations

import importlib
import json
import tempfile
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from threadpoolctl import ThreadpoolController

import onepass as op

from .grid_data import Data
from .harness import Run, Work, cached, onepass_command
from .peers import moa, streams, vw
from .peers.streams import Spec

WIDTH = 37
# Before its events are timed, a model learns this many rows.
WARM_ROWS = 128
_LABELS = {"sklearn": "scikit-learn", "river": "River"}


@dataclass
class Entry:
    """A learner's row of the table. A peer is a spec, or VW's or MOA's options behind its name."""

    task: str
    # The peers for logs and batches, and for single events.
    peers: list[Spec | str]
    event_peers: list[Spec | str]
    params: dict[str, Any] = field(default_factory=dict)
    # The length of the input, and the number of single events: what the peers have time for.
    rows: int = 200_000
    events: int = 2000
    # For a peer that is too slow for a large race, a shorter input. Its quality is then left out.
    peer_rows: int | None = None
    # The rows that our command reads, so that start-up is a small part of its time.
    command_rows: int = 2_000_000
    # "real", "counts" or "codes".
    values: str = "real"


_data = cache(Data)


def race(name: str, entry: Entry, interface: str, small: bool) -> Work:
    """The learner `name` against its peers."""
    warnings.filterwarnings("ignore", module="sklearn")
    rows = entry.rows // (4 if small else 1)
    peers, timed_rows = entry.peers, rows
    if interface == "one_event":
        peers, timed_rows, rows = entry.event_peers, entry.events, entry.events + WARM_ROWS
    data = _data(entry.task, entry.values, rows, WIDTH)
    learner = streams.spec(f"onepass.{name}", **entry.params)
    if interface == "batch" and (fits := [p for p in peers if _label(p) == "scikit-learn"]):
        ours, peers = _fit_and_predict(learner, data), fits
    else:
        ours = _ours(learner, interface, data, max(1, entry.command_rows // entry.rows))

    def theirs(peer: Spec | str) -> Run:
        if not entry.peer_rows or interface == "one_event":
            return _theirs(peer, interface, data)
        short = replace(data, rows=entry.peer_rows)
        return replace(_theirs(peer, interface, short), quality=None, rows=short.rows)

    makers = {_label(peer): partial(theirs, peer) for peer in peers}
    inputs = {"X": data.X, "y": data.y}
    return Work(timed_rows, ours, makers, data.measure(timed_rows), inputs)


def _label(peer: Spec | str) -> str:
    if isinstance(peer, str):
        return peer.split()[0]
    return peer.get("label") or _LABELS.get(peer["name"].split(".")[0], "NumPy")


def _fit_and_predict(learner: Spec, data: Data) -> Run:
    def run(model: Any) -> Any:
        streams.learn(model, data.X, data.y)
        return streams.output(model)(data.X)

    return Run(run, partial(streams.make, learner), data.quality)


def _events(learner: Spec, events: list[Any], data: Data) -> Run:
    def feed(model: Any, rows: slice) -> Callable[[], Any]:
        labels = None if data.y is None else data.y[rows].tolist()
        return partial(streams.event_by_event, model, events[rows], labels)

    def warmed() -> Callable[[], Any]:
        feed(model := streams.make(learner), slice(WARM_ROWS))()
        return feed(model, slice(WARM_ROWS, None))

    return Run(lambda rest: rest(), warmed, data.quality)


def _assignments(params: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in params.items():
        if isinstance(value, dict):
            yield f"--set={prefix}{key}={value['name'].removeprefix('onepass.')}"
            yield from _assignments(value["params"], f"{prefix}{key}.")
        else:
            yield f"--set={prefix}{key}={value}"


def _ours(learner: Spec, interface: str, data: Data, copies: int) -> Run:
    if interface == "one_event":
        return _events(learner, list(data.X), data)
    if interface == "batch":

        def judge(ahead: Any) -> float:
            return data.quality(ahead.argmax(axis=1) if ahead.ndim == 2 else ahead > 0)

        quality = judge if data.task == "classes" else data.quality
        return Run(lambda m: m.progressive(data.X, data.y), partial(streams.make, learner), quality)

    log, options = data.csv(), {"numeric": "raw", "threads": "2"}
    options |= {} if data.y is None else {"label": "y"}
    categorical = data.names if data.values == "codes" else []

    def replay(**more: Any) -> Any:
        given = options | {"threads": 2, "categorical": categorical} | more
        return op.replay(log, streams.make(learner), **given)

    def reported(metrics: dict[str, float]) -> float:
        """Without labels there are no metrics, so an untimed replay writes the predictions."""
        if metrics:
            return metrics["accuracy" if data.task == "classes" else "rmse"]
        with tempfile.TemporaryDirectory() as folder:
            replay(predictions=Path(folder, "found.parquet"))
            found = pl.read_parquet(Path(folder, "found.parquet")).to_numpy()
        return data.quality(found if data.task == "features" else found[:, -1])

    if interface == "replay":
        return Run(replay, quality=lambda report: reported(report.metrics))
    words = [f"--{key}={value}" for key, value in options.items()]
    words += [f"--categorical={name}" for name in categorical]
    words += ["--model", learner["name"].removeprefix("onepass."), *_assignments(learner["params"])]
    return Run(
        lambda: onepass_command("replay", *[log] * copies, *words, "--json"),
        # A model remembers rows that come again, so it is judged on a single pass.
        quality=lambda _: reported(
            json.loads(onepass_command("replay", log, *words, "--json").result.stdout)["metrics"]
        ),
        rows=copies * data.rows,
    )


def _theirs(peer: Spec | str, interface: str, data: Data) -> Run:
    interface = "replay" if interface == "command" else interface
    if isinstance(peer, str):
        program, options = peer.split(maxsplit=1)
        if program == "MOA":
            return moa.progressive(options, data.X, data.y, interface)
        return _vowpal_wabbit(options.split(), interface, data)
    run = _python_peer(peer, interface, data)
    if peer.get("outliers_score_high"):
        run.quality = lambda found: data.quality(np.negative(found))
    return run


def _python_peer(peer: Spec, interface: str, data: Data) -> Run:
    library = peer["name"].split(".")[0]
    # Imports are no part of its time.
    importlib.import_module(peer.get("needs") or peer["name"].rpartition(".")[0])
    # The products of a single row are too small to gain from a second thread.
    blas = 1 if "kernel" in peer["name"] else 2
    if interface == "replay":
        limited = ThreadpoolController().wrap(limits=blas, user_api="blas")(streams.replay)
        return Run(partial(limited, peer, data.csv()), quality=data.quality)
    if library == "river":
        events = streams.dicts(data.X)
        if interface == "one_event":
            return _events(peer, events, data)
        labels = None if data.y is None else data.y.tolist()
        run = partial(streams.event_by_event, events=events, labels=labels)
        return Run(run, partial(streams.make, peer), data.quality)
    if library != "sklearn":
        run = partial(streams.stream, peer, data.X, data.y)
        return Run(run, quality=data.quality, rows=data.rows)
    if interface == "batch":
        return _fit_and_predict(peer, data)
    warm, rest = data.part(slice(WARM_ROWS)), data.part(slice(WARM_ROWS, None))
    return Run(
        lambda model: streams.chunked(model, *rest, size=1),
        lambda: streams.learn(streams.make(peer), *warm),
        data.quality,
    )


def _vowpal_wabbit(options: list[str], interface: str, data: Data) -> Run:
    """It is given its own text; for a batch, its binary cache, which a second thread reads."""
    classifies, text = data.task == "classes", data.vw_text()
    options = options + [*vw.LOGISTIC, "--binary"] * classifies

    from vowpalwabbit import Workspace

    def start(*source: object) -> Any:
        return Workspace(arg_list=[*map(str, source), *options, "--quiet"])

    def judge(model: Any) -> float:
        loss = model.get_sum_loss() / model.get_weighted_examples()
        return 1 - loss if classifies else loss**0.5

    if interface == "replay":
        return Run(partial(start, "-d", text), quality=judge)
    if interface == "batch":
        parsed = cached(
            f"{data.stem}.vwcache", lambda path: vw.vw("-d", text, "--cache_file", path)
        )
        return Run(partial(start, "--cache_file", parsed, "--passes", 1), quality=judge)

    def feed(model: Any, examples: list[Any]) -> list[float]:
        ahead = []
        for example in examples:
            ahead.append(model.predict(example))
            model.learn(example)
        return ahead

    def warmed() -> Callable[[], Any]:
        model = start()
        examples = [model.example(line) for line in text.read_text().splitlines()]
        feed(model, examples[:WARM_ROWS])
        return partial(feed, model, examples[WARM_ROWS:])

    return Run(
        lambda rest: rest(),
        warmed,
        lambda ahead: data.quality(np.greater(ahead, 0) if classifies else ahead),
    )
