import logs
import pandas as pd
import pytest

import onepass as op

CLICKS = logs.clicks(300)


def relabelled(tmp_path, spell, records=CLICKS):
    changed = [r | {"click": spell(r["click"], row)} for row, r in enumerate(records)]
    return logs.write(tmp_path / "log.csv", changed)


@pytest.mark.parametrize(
    ("negatives", "positives", "classes"),
    [
        (["no"], ["yes"], ["no", "yes"]),
        (["No", "NO"], ["yes", "YES"], None),
        (["FALSE", "false"], ["True"], [False, True]),
        (["-1"], ["1", "+1"], [-1, 1]),
        (["0.0", "0"], ["1.0"], [0, 1]),
        (["DOWN"], ["UP"], ["DOWN", "UP"]),
        (["2"], ["4"], [2, 4]),
    ],
)
def test_every_spelling_of_two_classes_gives_the_same_run(tmp_path, negatives, positives, classes):
    def spell(click, row):
        words = positives if click else negatives
        return words[row % len(words)]

    report = op.replay(relabelled(tmp_path, spell), label="click")
    assert report.metrics == op.replay(CLICKS, label="click").metrics
    assert report.task == "binary"
    assert str(report.positive) in [*positives, "1"]
    assert classes in (None, report.classes)


@pytest.mark.parametrize(
    ("spell", "task"),
    [
        (lambda click, row: row % 5, "multiclass"),
        (lambda click, row: row % 50, "regression"),
        (lambda click, row: click / 2, "regression"),
        (lambda click, row: "abc"[row % 3], "multiclass"),
    ],
)
def test_the_task_is_inferred(tmp_path, spell, task):
    assert op.replay(relabelled(tmp_path, spell), label="click").task == task


@pytest.mark.parametrize("kind", ["csv", "frame", "vw", "libsvm"])
@pytest.mark.parametrize(
    ("count", "task", "other"), [(5, "multiclass", "regression"), (40, "regression", "multiclass")]
)
def test_whole_numbers_get_a_note_on_the_other_reading(tmp_path, kind, count, task, other):
    line = {"vw": "{y} | x:{x}\n", "libsvm": "{y} 1:{x}\n"}.get(kind, "{y},{x}\n")
    text = "".join(line.format(y=1 + row % count, x=row % 7) for row in range(300))
    log, options = tmp_path / f"a.{kind}", {"label": "y"} if "," in line else {}
    log.write_text("y,x\n" * bool(options) + text)
    source = pd.read_csv(log) if kind == "frame" else log
    report = op.replay(source, bits=8, **options)
    assert report.task == task and f'task="{other}"' in report.notes[0]
    assert "were taken as" in repr(report)
    assert op.replay(source, bits=8, task=other, **options).notes == []


@pytest.mark.parametrize(
    "spell", [lambda c, row: c, lambda c, row: (row ^ 5) / 4, lambda c, row: row ^ 5]
)
def test_labels_that_leave_no_doubt_get_no_note(tmp_path, spell):
    assert op.replay(relabelled(tmp_path, spell), label="click").notes == []


def test_the_task_follows_the_option_or_the_model():
    assert op.replay(CLICKS, label="click", task="regression").task == "regression"
    assert op.replay(CLICKS, op.RLSRegressor(), label="click").task == "regression"
    with pytest.raises(ValueError, match="RLSRegressor is not a model for classification"):
        op.replay(CLICKS, "rls", label="click", task="binary")


def test_a_stray_word_is_a_bad_row_and_leaves_no_trace(tmp_path):
    log = relabelled(tmp_path, lambda click, row: "oops" if row in (7, 200) else click)
    with pytest.raises(ValueError, match=r'log.csv, line 9: the label "oops" is not a number'):
        op.replay(log, label="click")
    report = op.replay(log, label="click", on_error="skip", predictions=tmp_path / "a.csv")
    clean = [record for row, record in enumerate(CLICKS) if row not in (7, 200)]
    assert report.metrics == op.replay(clean, label="click", predictions=tmp_path / "b.csv").metrics
    assert (tmp_path / "a.csv").read_text() == (tmp_path / "b.csv").read_text()
    assert (report.rows, report.skipped, len(report.skipped_rows)) == (298, 2, 2)


@pytest.mark.parametrize(
    ("pair", "slip", "task"),
    [
        (["no", "yes"], "yse", "multiclass"),
        (["Ham", "Spam"], "Spma", "multiclass"),
        ([0, 1], 0.5, "regression"),
        ([-1, 1], 0.5, "regression"),
    ],
)
def test_one_slip_does_not_change_the_task(tmp_path, pair, slip, task):
    log = relabelled(tmp_path, lambda click, row: slip if row == 7 else pair[click])
    with pytest.raises(ValueError, match=f'log.csv, line 9: the label "{slip}" .*task="{task}"'):
        op.replay(log, label="click")
    report = op.replay(log, label="click", on_error="skip")
    assert (report.task, report.classes, report.skipped) == ("binary", pair, 1)
    assert op.replay(log, label="click", task=task).task == task


@pytest.mark.parametrize(
    ("pair", "rare", "rows"), [(["cat", "dog"], "fox", [7]), (["no", "yes"], "maybe", [7, 8, 9])]
)
def test_a_rare_class_is_no_slip(tmp_path, pair, rare, rows):
    log = relabelled(tmp_path, lambda click, row: rare if row in rows else pair[click])
    assert sorted(op.replay(log, label="click").classes) == sorted([*pair, rare])


def test_letter_case_makes_no_new_class():
    words = ["Clicked", "Écarté", "clicked", "écarté"] * 2_525 + ["CLICKED", "Late", "LATE"]
    report = op.replay([{"site": "a", "y": word} for word in words], label="y")
    assert set(report.classes) == {"Clicked", "Écarté", "Late"}
    records = [{"site": "a", "y": word} for word in words[:40]]
    assert op.replay(records, label="y", positive="CLICKED").positive == "Clicked"
    letters = [{"site": "a", "y": letter} for letter in "aAb" * 10]
    assert op.replay(letters, label="y").classes == ["A", "a", "b"]


def test_a_list_of_labels_is_a_bad_row(tmp_path):
    log = tmp_path / "log.jsonl"
    log.write_text('{"x":1,"y":1}\n{"x":2,"y":[1,0]}\n{"x":3,"y":0}\n')
    with pytest.raises(ValueError, match="line 2: the label has several values"):
        op.replay(log, label="y")
    report = op.replay(log, label="y", on_error="skip")
    assert (report.rows, report.skipped) == (2, 1)


def test_empty_labels_are_scored_counted_and_not_learned(tmp_path):
    log = relabelled(tmp_path, lambda click, row: ["", "NA", click][row % 3])
    report = op.replay(log, label="click", predictions=tmp_path / "p.csv")
    assert (report.rows, report.unlabelled, len(logs.read(tmp_path / "p.csv"))) == (300, 200, 300)
    assert report.metrics == pytest.approx(op.replay(CLICKS[2::3], label="click").metrics)


@pytest.mark.parametrize(("usual", "rare"), [(0, 1), ("No", "Yes"), ("legit", "fraud")])
def test_a_positive_that_first_appears_after_the_sample(tmp_path, usual, rare):
    records = [{"site": "a", "y": usual}] * 10_100 + [{"site": "b", "y": rare}] * 200
    log, saved = logs.write(tmp_path / "log.csv", records), tmp_path / "m.onepass"
    report = op.replay(log, label="y", predictions=tmp_path / "p.csv", save=saved)
    assert report.classes == [usual, rare]
    replayed = logs.column(tmp_path / "p.csv")
    assert replayed[10_000] < 0.01 < 0.5 < replayed[-1]
    _, first, *_, last = logs.onepass("predict", saved, log).stdout.split()
    assert float(first) < 0.2 < 0.5 < float(last)


def test_a_third_class_joins_late_unless_the_task_is_binary(tmp_path):
    log = relabelled(
        tmp_path, lambda click, row: 2 if row == 10_050 else click, logs.clicks(10_100)
    )
    report = op.replay(log, label="click")
    assert (report.task, report.classes) == ("multiclass", [0, 1, 2])
    assert "after 10050 rows" in report.notes[-1]
    with pytest.raises(ValueError, match='line 10052: the label "2" is neither'):
        op.replay(log, label="click", task="binary")
    assert op.replay(log, label="click", task="binary", on_error="skip").skipped == 1


def test_the_positive_class_can_be_chosen(tmp_path):
    op.replay(CLICKS, label="click", predictions=tmp_path / "a.csv")
    assert (
        op.replay(CLICKS, label="click", positive=0, predictions=tmp_path / "b.csv").positive == 0
    )
    pairs = zip(logs.column(tmp_path / "a.csv"), logs.column(tmp_path / "b.csv"), strict=True)
    assert [a + b for a, b in pairs] == pytest.approx([1] * 300)


def test_labels_that_cannot_be_meant_are_refused(tmp_path):
    with pytest.raises(ValueError, match="like an identifier"):
        op.replay(relabelled(tmp_path, lambda click, row: f"u{row}"), label="click")
    with pytest.raises(ValueError, match='no column "Click"; did you mean "click"'):
        op.replay(CLICKS, label="Click")
    with pytest.raises(ValueError, match="name the label column"):
        op.replay(CLICKS)
    files = [
        logs.write(tmp_path / "1.csv", CLICKS),
        logs.write(tmp_path / "2.csv", logs.only(CLICKS, "site", "price")),
    ]
    with pytest.raises(ValueError, match=r'2.csv: there is no column "click"'):
        op.replay(files, label="click")


@pytest.mark.parametrize(
    ("weight", "cause"), [(-1, "negative"), (None, "empty"), ("x", "not a number")]
)
def test_a_bad_weight_is_a_bad_row(weight, cause):
    records = [record | {"w": weight if row == 5 else 1} for row, record in enumerate(CLICKS)]
    with pytest.raises(ValueError, match=f"row 5: the weight .*{cause}"):
        op.replay(records, label="click", weight="w")


def test_clusters_and_anomalies_need_no_label(tmp_path):
    records = [{"x": row % 2 * 10 + r["price"] / 10} for row, r in enumerate(CLICKS)]
    model = op.MiniBatchKMeans(2, random_state=0)
    report = op.replay(records, model, predictions=tmp_path / "k.csv")
    clusters = [row["prediction"] for row in logs.read(tmp_path / "k.csv")]
    assert report.assignments == {key: clusters.count(str(key)) for key in report.assignments}
    assert (report.task, report.metrics, sum(report.assignments.values())) == (
        "unsupervised",
        {},
        300,
    )

    report = op.replay(records, "oneclass", predictions=tmp_path / "s.csv")
    scores = logs.column(tmp_path / "s.csv")
    assert scores == pytest.approx(
        op.Pipeline(op.Encoder(), op.SGDOneClassSVM(0.05)).progressive(records)
    )
    assert report.assignments[-1] == sum(score < 0 for score in scores)
