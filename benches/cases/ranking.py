"""Ranking 200 items of 5 columns for a context of 20."""

from __future__ import annotations

from typing import Any

import numpy as np

import onepass as op

from .. import trivial
from ..harness import Run, Work, case, require

ITEMS, BEST, SHOWN = 200, 10, 10
LEARNERS = {"linear": op.AdaGradClassifier, "fm": op.FMClassifier, "auto": op.AutoClassifier}
Record = dict[str, Any]


def records(rng: np.random.Generator, count: int, prefix: str, sizes: list[int]) -> list[Record]:
    """A category for each of `sizes`, and one number."""
    codes = rng.integers(sizes, size=(count, len(sizes))).tolist()
    return [
        {f"{prefix}{at}": f"v{code}" for at, code in enumerate(row)} | {f"{prefix}x": number}
        for row, number in zip(codes, rng.random(count).round(3).tolist(), strict=True)
    ]


def click_rate(context: Record, item: Record) -> float:
    return 0.3 * item["ix"] + 0.5 * (item["i0"] == context["u0"])


def shop(requests: int) -> tuple[list[Record], list[Record], list[list[tuple[int, int]]]]:
    """Contexts, a catalogue, and for each context the items that were shown with their clicks."""
    rng = np.random.default_rng(0)
    contexts = records(rng, requests, "u", [8, 5000, *[50] * 17])
    items = records(rng, 10 * ITEMS, "i", [8, 2000, 100, 20])

    def shown(context: Record) -> list[tuple[int, int]]:
        picked = rng.integers(len(items), size=SHOWN).tolist()
        rates = [click_rate(context, items[i]) for i in picked]
        return list(zip(picked, (rng.random(SHOWN) < rates).astype(int).tolist(), strict=True))

    return contexts, items, list(map(shown, contexts))


def as_text(record: Record) -> str:
    return " ".join(f"{k}={v}" if isinstance(v, str) else f"{k}:{v}" for k, v in record.items())


@case("ranking/linear/prepared", learner="linear", form="prepared", target=25, quick=True)
@case("ranking/linear/parsed", learner="linear", form="parsed")
@case("ranking/linear/subset", learner="linear", form="subset", target=25)
@case("ranking/linear/list", learner="linear", form="list", target=5)
@case("ranking/linear/crossed", learner="linear", form="prepared", crossed=True, target=5)
@case("ranking/fm/prepared", learner="fm", form="prepared", target=10)
@case("ranking/auto/prepared", learner="auto", form="prepared")
@case("ranking/auto/list", learner="auto", form="list")
def request(small: bool, learner: str, form: str, crossed: bool = False) -> Work:
    """A row is a request. VW has a linear model, and gets its lines ready-made or even parsed."""
    contexts, items, shown = shop(2000)
    log = [(c | items[i], y) for c, own in zip(contexts, shown, strict=True) for i, y in own]
    encoder = op.Encoder(interactions=[("u*", "i*")] * crossed)
    scorer = op.Pipeline(encoder, LEARNERS[learner]()).fit(*zip(*log, strict=True)).freeze()
    asked, rng = contexts[: 100 if small else 400], np.random.default_rng(1)
    is_subset = form == "subset"
    subsets = [rng.choice(len(items), ITEMS, replace=False) if is_subset else None for _ in asked]
    offered = items if is_subset else items[:ITEMS]
    candidates = offered if form == "list" else scorer.prepare(offered)

    def ours() -> list[Any]:
        return [
            scorer.rank(context, candidates, BEST, subset=subset)
            for context, subset in zip(asked, subsets, strict=True)
        ]

    def rates(chosen: Any) -> list[float]:
        return [click_rate(c, items[i]) for c, own in zip(asked, chosen, strict=True) for i in own]

    def vw() -> Run:
        require("vowpalwabbit")
        from vowpalwabbit import Workspace

        model = Workspace("--cb_adf --quiet -b 20" + " -q ui" * crossed)
        lines = [f"|i {as_text(item)}" for item in items]
        for context, own in zip(contexts, shown, strict=True):
            rest = [lines[i] for i, _ in own]
            rest[0] = f"0:{-own[0][1]}:{1 / SHOWN} {rest[0]}"
            model.learn([f"shared |u {as_text(context)}", *rest])
        texts = [
            [f"shared |u {as_text(context)}"]
            + (lines[:ITEMS] if subset is None else [lines[i] for i in subset])
            for context, subset in zip(asked, subsets, strict=True)
        ]
        if form == "parsed":
            parsed = model.parse(lines[:ITEMS])
            return Run(lambda: [model.predict([model.example(own[0]), *parsed]) for own in texts])
        return Run(lambda: [model.predict(text) for text in texts])

    run = Run(ours, quality=lambda ranked: np.mean(rates(best for best, _ in ranked)))
    every = rates(range(ITEMS) if subset is None else subset for subset in subsets)
    return Work(len(asked), run, {"VW": vw}, trivial.reward(every, "click rate of the best"))
