"""Save a small model of each kind that has none yet, in the current format. Existing files stay.

Beside each model go its inputs, and its answers as saved and after learning on.
"""

import json
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from registry import CASES, answers, learn

import onepass as op

FOLDER = Path(__file__).parent / "v2"


def pin(name, model, X, y):
    path = FOLDER / f"{name}.onepass"
    if any(FOLDER.parent.glob(f"v*/{name}.onepass")):
        return
    model.save(path)
    record = {"X": X, "y": y, "saved": answers(model, X).tolist()}
    if hasattr(model, "partial_fit"):
        record["continued"] = answers(model.partial_fit(X, y), X).tolist()
    path.with_suffix(".json").write_text(json.dumps(record) + "\n")


def pin_learners():
    for case in CASES:
        X, y = case.data(rows=450 if "Tree" in str(case) else 60, width=4)
        model = learn(case.make(), X, y)
        pin(
            str(case),
            model,
            X[:6].round(2).tolist(),
            None if y is None else y[:6].round(2).tolist(),
        )


def pin_pipelines():
    records = [
        {
            "price": i % 11 * 1.7,
            "site": f"site {i % 3}" if i % 7 else None,
            "title": f"a red {'hat' if i % 2 else 'shoe'}",
            "when": f"2024-03-{1 + i % 28:02} {i % 24:02}:30:00",
        }
        for i in range(1, 61)
    ]
    y = ["yes" if record["price"] > 8 else "no" for record in records]
    crossed = op.Encoder(bits=8, text=["title"], interactions=[("site", "price")])
    pipelines = {
        "hashed": op.Pipeline(crossed, op.AdaGradClassifier()),
        "counts": op.Pipeline(op.Encoder(bits=6, text=["title"]), op.MultinomialNB()),
        "one-hot": op.Pipeline(op.Encoder(), op.MLPClassifier(4, random_state=0)),
        "coded": op.Pipeline(op.Encoder(), op.MixedNB()),
        "ftrl": op.Pipeline(op.Encoder(bits=8, numeric="raw"), op.FTRLClassifier()),
        "sgd": op.Pipeline(op.Encoder(bits=8, numeric="standardize"), op.SGDClassifier()),
    }
    for name, pipeline in pipelines.items():
        pipeline.partial_fit(records, y)
        pin(f"frozen-{name}", pipeline.freeze(), records[:8], None)
        pin(f"pipeline-{name}", pipeline, records[:8], y[:8])


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    pin_learners()
    pin_pipelines()
