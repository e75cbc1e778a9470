"""Contextual bandits against Vowpal Wabbit's: speed with ten actions, and reward on real sets."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import onepass as op

from .. import trivial
from ..harness import Figure, Run, Work, cached, case, data_file, replay_run
from ..peers.vw import average_loss, vw

ACTIONS, COLUMNS, VALUES = 10, 20, 50
EXPLORE = ("--cb_explore_adf", "--squarecb", "-q", "ua")
ARTICLES = [{"id": f"a{k}", "topic": f"t{k % 4}"} for k in range(ACTIONS)]
ARTICLE_LINES = [f"|a id={own['id']} topic={own['topic']}" for own in ARTICLES]


def _events(rows: int) -> tuple[list[dict[str, str]], Any, Any]:
    """Contexts, the reward that each action would get, and an action drawn uniformly."""
    rng = np.random.default_rng(0)
    codes = np.minimum(rng.zipf(1.5, (rows, COLUMNS)), VALUES) - 1
    effects = rng.normal(size=(4, VALUES, ACTIONS))
    odds = sum(effects[column, codes[:, column]] for column in range(4)) - 2
    rewards = (rng.logistic(size=odds.shape) < odds).astype(int)
    contexts = [{f"c{j}": f"v{code}" for j, code in enumerate(row)} for row in codes.tolist()]
    return contexts, rewards.tolist(), rng.integers(ACTIONS, size=rows).tolist()


def _shared(context: dict[str, str]) -> str:
    return "shared |u " + " ".join(f"{name}={value}" for name, value in context.items())


def _lines(form: str, rows: int) -> Iterator[str]:
    if form == "csv":
        yield ",".join([*(f"c{j}" for j in range(COLUMNS)), "id", "p", "click"])
    for context, rewards, taken in zip(*_events(rows), strict=True):
        reward = rewards[taken]
        if form == "csv":
            yield ",".join([*context.values(), f"a{taken}", "0.1", str(reward)])
        elif form == "vw":
            lines = list(ARTICLE_LINES)
            lines[taken] = f"0:{-reward}:0.1 {lines[taken]}"
            yield "\n".join([_shared(context), *lines, ""])
        else:
            label = {"_label_cost": -reward, "_label_probability": 0.1, "_labelIndex": taken}
            order = {"_label_Action": taken + 1, "a": [taken + 1], "p": [0.1]}
            multi = [{"a": article} for article in ARTICLES]
            yield json.dumps(label | order | {"c": {"u": context, "_multi": multi}})


def _log(form: str, rows: int) -> Path:
    def write(path: Path) -> None:
        with path.open("w") as out:
            out.writelines(line + "\n" for line in _lines(form, rows))

    return cached(f"bandit-{rows}.{form}", write)


@case("bandit/replay/{form}", form="vw", target=8, threads=2, quick=True)
@case("bandit/replay/{form}", form="csv", target=8, threads=2)
@case("bandit/replay/{form}", form="json", target=8, threads=2)
def replay(small: bool, form: str) -> Work:
    """Whole commands. VW reads the same DSJSON, and otherwise its own text."""
    rows = 200_000 if small else 500_000
    table = cached("bandit-articles.csv", lambda p: pd.DataFrame(ARTICLES).to_csv(p, index=False))
    roles = ["--label", "click", "--action", "id", "--propensity", "p", "--actions", table]
    ours = replay_run(_log(form, rows), *(roles if form == "csv" else []), metric="ips")

    def peer() -> Run:
        log = ["--dsjson", "-d", _log(form, rows)] if form == "json" else ["-d", _log("vw", rows)]
        return Run(lambda: vw(*log, *EXPLORE), quality=lambda done: -average_loss(done))

    logged = pd.read_csv(_log("csv", rows), usecols=["click"])
    return Work(rows, ours, {"Vowpal Wabbit": peer}, trivial.reward(logged, "IPS reward"))


@case("bandit/choose_and_learn", target=5, quick=True)
def choose_and_learn(small: bool) -> Work:
    """VW's lines are written beforehand, and parsed once for both calls."""
    rows = 5_000 if small else 20_000
    contexts, rewards, _ = _events(rows)

    def ours(bandit: Any) -> float:
        total = 0
        for context, earned in zip(contexts, rewards, strict=True):
            index, probability = bandit.choose(context, ARTICLES)
            bandit.learn_one(context, ARTICLES[index], earned[index], probability)
            total += earned[index]
        return total / rows

    def peer() -> Run:
        from bisect import bisect
        from itertools import accumulate

        from vowpalwabbit import Workspace

        events = [[_shared(context), *ARTICLE_LINES] for context in contexts]
        draws = np.random.default_rng(1).random(rows).tolist()

        def run(model: Any) -> float:
            total = 0
            for lines, earned, draw in zip(events, rewards, draws, strict=True):
                examples = model.parse(lines)
                shares = model.predict(examples)
                index = min(bisect(list(accumulate(shares)), draw), ACTIONS - 1)
                examples[index + 1].set_label_string(f"0:{-earned[index]}:{shares[index]}")
                model.learn(examples)
                model.finish_example(examples)
                total += earned[index]
            return total / rows

        return Run(run, lambda: Workspace(" ".join(EXPLORE), quiet=True), float)

    start = Run(ours, lambda: op.Bandit(random_state=0), float)
    return Work(rows, start, {"Vowpal Wabbit": peer}, trivial.reward(rewards, "mean reward"))


_BARE: dict[str, Any] = {"header": None, "skipinitialspace": True}
_ARFF: dict[str, Any] = {"header": None, "comment": "%", "quotechar": "'"}
# Each set's file, the position of its label, whether it is shuffled, and how pandas reads it.
SETS: dict[str, tuple[str, int, bool, dict[str, Any]]] = {
    "Letter": ("arena/letter.csv.gz", -1, False, {}),
    "Insects": ("arena/insects_gradual.csv.gz", -1, False, {}),
    "Elec2": ("streams/electricity.csv.gz", -1, False, {}),
    "Bank": ("arena/bank_marketing.csv.gz", -1, False, {}),
    "Adult": ("uci/adult-train.csv.gz", -1, True, _BARE),
    "Mushroom": ("uci/agaricus-lepiota.data.gz", 0, True, _BARE),
    "Chess": ("uci/kr-vs-kp.arff.gz", -1, True, _ARFF | {"skiprows": 152}),
    "Car": ("uci/car.data", -1, True, _BARE),
    "German": ("uci/german.csv", -1, True, _BARE),
    "Balance": ("uci/balance-scale.arff", -1, True, _ARFF | {"skiprows": 66}),
}
EXPLORERS = ("--epsilon 0.05", "--cb_explore_adf --squarecb", "--cover 3")
# `--cbify` makes the same draws under any seed, so VW runs once.
SEEDS = range(3)


def _classes(name: str) -> pd.DataFrame:
    """Up to 20,000 rows, with classes numbered from 1 in the last column."""
    path, label, shuffles, options = SETS[name]
    frame = pd.read_csv(data_file(path), **options)
    frame = (frame.sample(frac=1, random_state=0) if shuffles else frame).head(20_000)
    classes = pd.factorize(frame.pop(frame.columns[label]))[0] + 1
    return frame.set_axis([f"x{j}" for j in range(frame.shape[1])], axis=1).assign(label=classes)


def _cbify(frame: pd.DataFrame) -> dict[str, float]:
    """VW's mean reward under each explorer, given plain numbers and an indicator for any other."""
    from vowpalwabbit import Workspace

    lines = frame["label"].astype(str) + " |"
    for name, column in frame.drop(columns="label").items():
        sign = ":" if column.dtype.kind in "if" else "="
        lines += f" {name}{sign}" + column.astype(str).str.replace("[ :|]", "_", regex=True)
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "data")
        data.write_text("\n".join(lines) + "\n")

        def earned(explorer: str) -> float:
            options = f"--cbify {frame['label'].max()} {explorer}"
            model = Workspace(options, data=str(data), quiet=True)
            return float(1 - model.get_sum_loss() / len(frame))

        return {how: earned(how) for how in EXPLORERS}


@case("bandit/reward")
def reward(small: bool) -> list[Figure]:
    """Classes turned into actions: the default's mean reward against VW's best explorer's."""
    figures, ours, theirs = [], [], []
    for name in SETS:
        frame = _classes(name)
        peers = _cbify(frame)
        board = op.compare(frame, [op.Bandit(random_state=s) for s in SEEDS], label="label")
        ours.append(np.mean([report.metrics["reward"] for report in board.values()]))
        theirs.append(max(peers.values()))
        figures += [
            Figure(f"{name}, onepass", ours[-1]),
            Figure(f"{name}, VW's best", theirs[-1]),
            Figure(f"{name}, ratio", ours[-1] / theirs[-1], at_least=0.97),
        ]
    return [*figures, Figure("ratio of the means", np.mean(ours) / np.mean(theirs), at_least=1)]
