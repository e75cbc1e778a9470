"""Plot the regret of online convex optimisation against its bounds.

Run it as `python examples/regret.py [FILE.png]`. It needs matplotlib.
"""

import sys

import numpy as np
from matplotlib.figure import Figure

from onepass import oco

ROUNDS, DIM = 10_000, 10


def main(path: str) -> None:
    t = np.arange(1, ROUNDS + 1)
    rows = np.random.default_rng(0).normal(0.1, 1, (ROUNDS, DIM))
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    alternating = np.r_[-0.5, (-1.0) ** np.arange(ROUNDS - 1)][:, None]
    # Linear losses have gradients of length at most 1, and both sets have diameter 2.
    ball, line, hedge = oco.Ball(DIM), oco.Box(1), np.sqrt(2 * np.log(DIM) / ROUNDS)
    panels = {
        "Random linear losses": [
            ("gradient descent", oco.play(oco.GradientDescent(ball, 2), rows), 3 * np.sqrt(t)),
            ("AdaGrad", oco.play(oco.AdaGrad(ball), rows), 2 * np.sqrt(2 * t)),
            (
                "exponentiated gradient",
                oco.play(oco.MirrorDescent(oco.Simplex(DIM), hedge, "constant"), rows),
                np.log(DIM) / hedge + hedge * t / 2,
            ),
        ],
        "Alternating linear losses": [
            ("follow the leader", oco.play(oco.FollowTheLeader(line), alternating), None),
            (
                "regularised leader",
                oco.play(oco.FollowTheRegularizedLeader(line), alternating),
                1.5 * np.sqrt(t),
            ),
        ],
        "Squared distances": [
            (
                "follow the leader",
                oco.play(oco.FollowTheLeader(ball), rows, loss="squared"),
                2 * (1 + np.log(t)),
            ),
        ],
    }

    figure = Figure(figsize=(13, 4), layout="constrained")
    figure.suptitle("Regret against the best fixed point (solid), and its bound (dashed)")
    for axes, (title, games) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        for name, game, bound in games:
            (curve,) = axes.plot(t, game.regret, label=name)
            limit = "none"
            if bound is not None:
                axes.plot(t, bound, "--", color=curve.get_color())
                limit = f"{bound[-1]:.1f}"
            print(f"{title}, {name}: regret {game.regret[-1]:.1f}, bound {limit}")
        axes.set(title=title, xlabel="round", yscale="symlog")
        axes.legend()
    figure.savefig(path)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "regret.png")
