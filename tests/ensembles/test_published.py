import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold, cross_val_score

import onepass as op


@pytest.mark.parametrize(
    ("file", "header_lines", "label", "bagging", "boosting"),
    [
        ("car.data", 0, 6, 0.8547, 0.8967),
        ("kr-vs-kp.arff.gz", 152, 36, 0.8749, 0.9476),
        ("agaricus-lepiota.data.gz", 0, 0, 0.9966, 0.9987),
    ],
)
def test_oza_and_russells_accuracies(data_dir, file, header_lines, label, bagging, boosting):
    frame = pd.read_csv(data_dir / "uci" / file, header=None, skiprows=header_lines, comment="%")
    frame = frame.sample(frac=1, random_state=0).apply(lambda column: column.factorize()[0])
    y, member = frame.pop(label), op.CategoricalNB(alpha=0.01)
    for kind, published in [
        (op.OnlineBaggingClassifier, bagging),
        (op.OnlineBoostingClassifier, boosting),
    ]:
        assert (
            cross_val_score(kind(member, 100, 0), frame, y, cv=KFold(5)).mean() > published - 0.015
        )


def test_rivers_best_ensemble_on_elec2_is_beaten(data_dir):
    X = pd.read_csv(data_dir / "streams/electricity.csv.gz")
    y = X.pop("class") == "UP"
    model = op.OnlineBaggingClassifier(random_state=0, poisson_mean=6, replace_on_drift=True)
    assert np.mean(model.progressive(X, y).argmax(axis=1) == y) > 0.8806
