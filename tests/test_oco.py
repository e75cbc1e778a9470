import pickle
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.linalg import norm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special

from onepass import oco

T, DIM = 600, 5
TIME = np.arange(1, T + 1)
DOMAINS = {
    "ball": oco.Ball(DIM, 1.5),
    "box": oco.Box(DIM, [-1, -1, 0, 0.5, -2], [1, 0.2, 0, 1, 2]),
    "simplex": oco.Simplex(DIM),
}
BOUNDS = {
    "box": list(zip([-1, -1, 0, 0.5, -2], [1, 0.2, 0, 1, 2], strict=True)),
    "simplex": [(0, 1)] * DIM,
}
CONSTRAINTS = {
    "ball": {"type": "ineq", "fun": lambda w: 1.5**2 - w @ w},
    "simplex": {"type": "eq", "fun": lambda w: w.sum() - 1},
}


def least(function, name):
    found = optimize.minimize(
        function,
        np.full(DIM, 0.2),
        method="SLSQP",
        bounds=BOUNDS.get(name),
        constraints=CONSTRAINTS.get(name, ()),
        options={"ftol": 1e-14, "maxiter": 300},
    )
    return found.x


def unit_rows(rows=T, drift=0.3):
    X = np.random.default_rng(0).normal(size=(rows, DIM)) + drift
    return X / norm(X, axis=1, keepdims=True)


def linear_game(make, opponent, **options):
    """A game of unit gradients, and those gradients."""
    X = unit_rows()
    if opponent == "alternating":
        X = np.outer((-1.0) ** TIME, X[0])
    elif opponent == "switching":
        X = np.outer(np.where(TIME < T // 3, 1.0, -1.0), X[0])
    elif opponent == "adaptive":
        # Each gradient points along the player's latest move, to punish it.
        player, last = make(), 0
        for x in X:
            move, last = player.point - last + 1e-9 * x, player.point
            x[:] = move / norm(move)
            player.update(x)
    return oco.play(make(), X, **options), X


opponents = pytest.mark.parametrize("opponent", ["random", "alternating", "switching", "adaptive"])
domains = pytest.mark.parametrize("name", DOMAINS)


@opponents
@domains
def test_first_order_bounds(name, opponent):
    domain, eta = DOMAINS[name], 0.05
    start, diameter = oco.GradientDescent(domain).point, domain.diameter
    bounds = {
        lambda: oco.GradientDescent(domain, eta, "constant"): lambda u: (
            norm(u - start) ** 2 / (2 * eta) + eta * TIME / 2
        ),
        lambda: oco.GradientDescent(domain, diameter): lambda u: 1.5 * diameter * np.sqrt(TIME),
        lambda: oco.FollowTheRegularizedLeader(domain, eta, "constant"): lambda u: (
            u @ u / (2 * eta) + eta * TIME / 2
        ),
        lambda: oco.FollowTheRegularizedLeader(domain): lambda u: (
            u @ u * np.sqrt(TIME) / 2 + np.cumsum(TIME**-0.5) / 2
        ),
        lambda: oco.AdaGrad(domain, per_coordinate=False): lambda u: diameter * np.sqrt(2 * TIME),
    }
    for make, bound in bounds.items():
        game, _ = linear_game(make, opponent)
        assert (game.regret <= bound(game.comparator) + 1e-9).all(), make()


@opponents
def test_diagonal_adagrad_bound(opponent):
    game, X = linear_game(lambda: oco.AdaGrad(DOMAINS["box"]), opponent)
    sides = np.diff(BOUNDS["box"]).ravel()
    assert (game.regret <= np.sqrt(2 * np.cumsum(X**2, axis=0)) @ sides).all()


@opponents
@pytest.mark.parametrize("kind", [oco.MirrorDescent, oco.FollowTheRegularizedLeader])
def test_entropic_points_and_bound(kind, opponent):
    game, X = linear_game(
        lambda: kind(oco.Simplex(DIM), 0.1, "constant", "entropic"), opponent, keep_points=True
    )
    assert_allclose(game.points[1:], special.softmax(-0.1 * X.cumsum(axis=0), axis=1)[:-1])
    assert (game.regret <= np.log(DIM) / 0.1 + 0.05 * np.cumsum((X**2).max(axis=1))).all()


@opponents
@pytest.mark.parametrize("size", [0, 1, 1000])
def test_coin_betting_bound(opponent, size):
    for u in size * unit_rows(1)[0], -size * unit_rows(1)[0]:
        game, _ = linear_game(lambda: oco.CoinBetting(oco.Space(DIM)), opponent, comparator=u)
        bound = 1 + size * np.sqrt(TIME * np.log1p(24 * TIME**2.0 * size**2))
        assert (game.regret <= bound + 1e-9).all()


@opponents
def test_strongly_convex_bounds(opponent):
    ball = oco.Ball(DIM)
    _, Z = linear_game(lambda: oco.FollowTheLeader(ball), opponent)
    for player in oco.FollowTheLeader(ball), oco.GradientDescent(ball, 1, "strongly_convex"):
        game = oco.play(player, Z, loss="squared", keep_points=True)
        assert_allclose(game.points[1:], (Z.cumsum(axis=0) / TIME[:, None])[:-1], atol=1e-12)
        assert_allclose(game.comparator, Z.mean(axis=0), atol=1e-12)
        assert (game.regret <= 2 * (1 + np.log(TIME))).all()


@domains
@pytest.mark.parametrize("labels", ["random", "alternating", "switching"])
def test_newton_step_bound(name, labels):
    X, domain = unit_rows(), DOMAINS[name]
    y = {"random": X[:, 0], "alternating": (-1.0) ** TIME, "switching": np.sign(TIME - 200.5)}
    largest = 4.0  # bounds |x·w - y|, and so the gradients
    player = oco.OnlineNewtonStep(domain, exp_concavity=largest**-2, lipschitz=largest)
    gamma = min(1 / (4 * largest * domain.diameter), largest**-2) / 2
    spread = TIME * (largest * gamma * domain.diameter) ** 2 / DIM
    regret = oco.play(player, X, y[labels], loss="squared").regret
    assert (regret <= (1 + DIM * np.log1p(spread)) / (2 * gamma)).all()


@domains
def test_newton_step_projects_in_its_own_norm(name):
    player, A = oco.OnlineNewtonStep(DOMAINS[name], gamma=0.5, epsilon=0.3), 0.3 * np.eye(DIM)
    for g in unit_rows(15):
        A += np.outer(g, g)
        v = player.point - np.linalg.solve(A, g) / 0.5
        player.update(g)
        assert_allclose(
            player.point, least(lambda w, v=v, A=A: (w - v) @ A @ (w - v), name), atol=1e-5
        )


def test_the_leader_has_linear_regret_on_alternating_losses():
    X = np.r_[-0.5, (-1.0) ** np.arange(T - 1)][:, None]
    assert oco.play(oco.FollowTheLeader(oco.Box(1)), X).regret[-1] >= T - 1
    assert oco.play(oco.FollowTheRegularizedLeader(oco.Box(1)), X).regret[-1] < 2 * np.sqrt(T)


LOSSES = {
    "squared": lambda p, y: (p - y) ** 2 / 2,
    "hinge": lambda p, y: np.maximum(0, 1 - y * p),
    "logistic": lambda p, y: np.logaddexp(0, -y * p),
}


def labelled(rows):
    X = 2 * unit_rows(rows)
    return X, np.sign(X @ [3, 1, 0, -1, 1] + np.random.default_rng(1).normal(size=rows))


@pytest.mark.parametrize("name", [*DOMAINS, "space"])
@pytest.mark.parametrize("loss", LOSSES)
def test_regret_is_against_the_best_point(name, loss):
    X, y = labelled(200)
    player = oco.AdaGrad(DOMAINS.get(name, oco.Space(DIM)))
    game = oco.play(player, X, y > 0 if loss != "squared" else y, loss=loss, keep_points=True)

    def total(w):
        return LOSSES[loss](X @ w, y).mean()

    assert total(game.comparator) == pytest.approx(total(least(total, name)), abs=1e-6)
    assert_allclose(game.losses, LOSSES[loss]((X * game.points).sum(axis=1), y), atol=1e-12)
    expected = np.cumsum(game.losses - LOSSES[loss](X @ game.comparator, y))
    assert_allclose(game.regret, expected, atol=1e-10)
    assert_allclose([game.average, player.average], [game.points.mean(axis=0)] * 2, atol=1e-12)


@pytest.mark.parametrize("loss", ["hinge", "logistic"])
def test_separable_labels_cost_the_best_point_nothing(loss):
    X = unit_rows()
    game = oco.play(oco.AdaGrad(oco.Space(DIM)), X, X[:, 0] > 0, loss=loss)
    assert game.regret[-1] == pytest.approx(game.losses.sum(), abs=1e-6)


@pytest.mark.parametrize("loss", LOSSES)
def test_the_leader_minimises_the_past_losses(loss):
    X, y = labelled(30)
    game = oco.play(oco.FollowTheLeader(DOMAINS["ball"]), X, y, loss=loss, keep_points=True)
    for t in 3, 29:

        def past(w, t=t):
            return LOSSES[loss](X[:t] @ w, y[:t]).sum()

        assert past(game.points[t]) <= past(least(past, "ball")) + 1e-6
        assert norm(game.points[t]) <= 1.5 + 1e-12


@pytest.mark.parametrize("dim", [1, 8, 21])
@pytest.mark.parametrize("scale", [0.1, 10, 1e29])
def test_simplex_projection_matches_sorting(dim, scale):
    g = scale * np.random.default_rng(dim).normal(size=dim)
    player = oco.FollowTheRegularizedLeader(oco.Simplex(dim), schedule="constant")
    player.update(g)
    v = g.min() - g
    threshold = ((np.sort(v)[::-1].cumsum() - 1) / np.arange(1, dim + 1)).max()
    assert_allclose(player.point, np.maximum(v - threshold, 0), atol=1e-14)


PLAYERS = [
    lambda: oco.FollowTheLeader(DOMAINS["simplex"]),
    lambda: oco.FollowTheRegularizedLeader(DOMAINS["box"]),
    lambda: oco.GradientDescent(oco.Space(DIM)),
    lambda: oco.MirrorDescent(DOMAINS["simplex"]),
    lambda: oco.AdaGrad(DOMAINS["ball"]),
    lambda: oco.AdaGrad(oco.Space(DIM)),
    *[lambda domain=domain: oco.OnlineNewtonStep(domain) for domain in DOMAINS.values()],
    lambda: oco.CoinBetting(oco.Space(DIM), lipschitz=1e30),
]


@pytest.mark.parametrize("make", PLAYERS)
def test_rounds_games_and_pickling_agree(make):
    X, whole, player = unit_rows(50), make(), make()
    points = oco.play(whole, X, comparator=np.zeros(DIM), keep_points=True).points
    for x, expected in zip(X, points, strict=True):
        assert_array_equal(player.point, expected)
        player.update(x)
        player = pickle.loads(pickle.dumps(player))
    assert player.rounds == whole.rounds == 50


@pytest.mark.parametrize("make", PLAYERS)
def test_extreme_gradients_leave_the_point_finite(make):
    X = np.random.default_rng(0).choice([0, 1e-300, 1e-30, -1, 4e29, -4e29], (300, DIM))
    game = oco.play(make(), X, comparator=np.zeros(DIM), keep_points=True)
    assert np.isfinite(game.points).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda p: p.update([1.0]), "gradient has 1 entries, and the domain 5"),
        (lambda p: p.update([0, 0, np.nan, 0, 0]), "NaN at row 0, column 2"),
        (lambda p: oco.play(p, np.r_[unit_rows(), [[np.inf] * DIM]]), "infinity at row 600"),
        (lambda p: oco.play(p, unit_rows()), "give a comparator"),
        (lambda p: oco.play(p, unit_rows(), TIME, loss="hinge"), "y is 2 at row 1"),
        (lambda p: oco.play(p, unit_rows(), loss="hinge"), "needs the labels"),
        (lambda p: oco.play(p, unit_rows(), loss="cubic"), "loss must be one of linear"),
        (lambda p: oco.play(p, 100 * unit_rows(), TIME, loss="squared"), "diverged"),
        (lambda p: oco.GradientDescent(p.domain, eta=-1), "eta must be in the range"),
        (lambda p: oco.MirrorDescent(p.domain, geometry="entropic"), "needs a Simplex"),
        (lambda p: oco.FollowTheLeader(p.domain).update(np.ones(DIM)), "no leader"),
        (lambda p: oco.CoinBetting(p.domain).update(np.ones(DIM)), "raise lipschitz"),
        (lambda p: oco.OnlineNewtonStep(oco.Ball(10**6)), "GiB"),
        (lambda p: oco.AdaGrad(oco.Box(2, 1, [2, 0])), r"high\[1\] must be in the range \[1, inf"),
    ],
)
def test_refusals_change_nothing(call, message):
    player = oco.GradientDescent(oco.Space(DIM))
    with pytest.raises(ValueError, match=message):
        call(player)
    assert player.rounds == 0
    assert not player.point.any()


def test_the_example_draws_its_plot(tmp_path, capsys):
    pytest.importorskip("matplotlib")
    example = runpy.run_path(Path(__file__).parents[1] / "examples" / "regret.py")
    example["main"](tmp_path / "regret.png")
    assert (tmp_path / "regret.png").read_bytes().startswith(b"\x89PNG")
    found = re.findall(r"regret (\S+), bound ([\d.]+)", capsys.readouterr().out)
    assert len(found) == 5
    assert all(float(regret) <= float(bound) for regret, bound in found)
