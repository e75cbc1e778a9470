"""Pin the pipelines, pickles and checkpoints of the installed release, in the folder given."""

import json
import pickle
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import numpy as np
import pandas as pd
from registry import answers
from saved.released import COMMON, RUNS, amount, frame, label, listed, record, write_logs

import onepass as op

ROWS, LATER = range(300), range(300, 312)


def pin_pipelines(folder):
    crosses = ["site:ad", "price:at", "title:site:ad"]
    encoders = {
        "plain": {},
        "crossed": {"text": ["title"], "ngrams": 2, "interactions": crosses},
        "standardized": {"numeric": "standardize", "interactions": ["price:ad"]},
        "raw": {"numeric": "raw", "times": ["epoch"], "categorical": ["at"]},
    }
    cases = [
        (f"records-{name}-{type(learner).__name__}", options, learner, listed)
        for name, options in encoders.items()
        for learner in (op.AdaGradClassifier(), op.AdaGradRegressor())
    ]
    network = op.MLPRegressor(hidden_layer_sizes=3, random_state=0)
    dense = [op.RLSRegressor(), op.HoeffdingTreeClassifier(), network]
    others = [op.FTRLRegressor(), op.OnlineBaggingClassifier(op.AdaGradClassifier(), 2)]
    cases += [(f"records-{type(each).__name__}", {}, each, record) for each in dense + others]
    for name, options, learner, make in cases:
        target = amount if "Regressor" in name else label
        model = op.Pipeline(op.Encoder(bits=10, **options), learner)
        model.partial_fit(list(map(make, ROWS)), list(map(target, ROWS)))
        X, y = list(map(make, LATER)), list(map(target, LATER))
        for prefix, each in (("frozen-", model.freeze()), ("", model)):
            each.save(folder / f"{prefix}{name}.onepass")
            pinned = {"X": X, "y": y, "saved": answers(each, X).tolist()}
            if not prefix:
                pinned["continued"] = answers(each.partial_fit(X, y), X).tolist()
            (folder / f"{prefix}{name}.json").write_text(json.dumps(pinned) + "\n")


def pin_pickles(folder):
    table, y = frame(ROWS), list(map(label, ROWS))
    encoder = op.Encoder(bits=10, text=["title"], interactions=["at:ad"])
    pipeline = op.Pipeline(encoder, op.AdaGradClassifier()).fit(table, y)
    dated = op.Pipeline(op.Encoder(bits=10, categorical=["at"]), op.FTRLClassifier()).fit(table, y)
    X = np.array([[amount(row), row % 7] for row in ROWS])
    learners = [op.AdaGradClassifier(), op.FTRLClassifier(), op.SGDClassifier(), op.GaussianNB()]
    learners += [op.MLPClassifier(3), op.OnlineBoostingClassifier(), op.SAGClassifier()]
    learners += [op.KernelSGDClassifier(), op.HoeffdingTreeClassifier(), op.MiniBatchKMeans(2)]
    learners = [learner.fit(X, y) for learner in learners]
    learners += [op.RLSRegressor().fit(X, X[:, 0]), op.Nystroem(n_components=3).fit(X)]
    detector = op.ADWIN()
    detector.update_many(X[:, 0])
    board = op.compare(table.assign(y=y), {"a": "adagrad", "f": "ftrl"}, label="y", bits=10)
    pipelines = [pipeline, pipeline.freeze(), dated, board.best.model]
    learners.append(learners[0].freeze())
    pinned = {
        "pipelines": [(each, answers(each, frame(LATER)).tolist()) for each in pipelines],
        "learners": [(each, answers(each, X[:5]).tolist()) for each in learners],
        "encoder": (encoder.fit(table), encoder.transform(frame(LATER)).sum(axis=1).tolist()),
        "detector": (detector, detector.estimation),
        "board": (board, board.to_dict()),
        "explanations": (pipeline.top_features(3), pipeline.columns_),
    }
    (folder / "objects.pickle").write_bytes(pickle.dumps(pinned))


def pin_checkpoints(folder):
    with tempfile.TemporaryDirectory() as logs:
        write_logs(logs)
        for name, (kind, models, options) in RUNS.items():
            log, options = Path(logs, kind), COMMON | options | {"predictions": f"{logs}/p.csv"}
            with suppress(ValueError):
                checkpoint = folder / f"{name}.checkpoint"
                op.compare(log, models, checkpoint=checkpoint, checkpoint_every=0, **options)
            board = op.compare(log, models, on_error="skip", **options)
            pinned = {
                "metrics": {name: report.metrics for name, report in board.items()},
                "predictions": pd.read_csv(f"{logs}/p.csv")[::25].to_dict("list"),
            }
            (folder / f"{name}.checkpoint.json").write_text(json.dumps(pinned) + "\n")


if __name__ == "__main__":
    for pin in (pin_pipelines, pin_pickles, pin_checkpoints):
        pin(Path(sys.argv[1]))
