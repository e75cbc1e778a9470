"""`onepass inspect`"""

from __future__ import annotations

import json
from typing import Any

import click

from .._core import BanditCore, Core
from ..inputs.model_files import model_in
from ..reports import policies, policy_summary, summary
from ..reports.features import STRONGEST, strongest, toward_positive
from ..reports.report import log_options
from ..runs import bandits


@click.command(short_help="Describe a saved model.")
@click.argument("model")
@click.option(
    "--top",
    type=click.IntRange(0, 2**30),
    default=STRONGEST,
    metavar="N",
    help=f"How many of the strongest features to list; {STRONGEST} by default.",
)
@click.option(
    "--weight",
    "lookups",
    multiple=True,
    metavar="COLUMN[=VALUE]",
    help="Look up the weight of a value, or of a numeric column.",
)
@click.option(
    "--explain",
    "record",
    metavar="JSON",
    help="Split the score of one record, a JSON object, into its parts.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the description as JSON.")
def inspect(
    model: str, top: int, lookups: tuple[str, ...], record: str | None, as_json: bool
) -> None:
    """Describe a saved MODEL: its learner, its columns and its strongest features."""
    if bandits.is_saved(model):
        if lookups or record is not None:
            raise ValueError("a bandit keeps no names of features, so it cannot be explained")
        return click.echo(_describe_bandit(model_in(model), as_json))
    core = model_in(model)
    if lookups or record is not None:
        found = _look_up(core, lookups, record)
        lines = _lookup_lines(found, bool(core.classes))
    else:
        found = _describe(core, top)
        lines = _description_lines(found)
    return click.echo(json.dumps(found) if as_json else "\n".join(lines))


def _describe_bandit(core: BanditCore, as_json: bool) -> str:
    params, learner = policies.explorer(core), json.loads(core.spec)["name"]
    contexts, actions = json.loads(core.columns)
    if as_json:
        found = {"learner": learner, "params": params, "rows_learned": core.rows_learned}
        found |= {"nbytes": core.nbytes, "frozen": core.frozen}
        return json.dumps(found | {"columns": contexts, "action_columns": actions})
    facts = [
        policy_summary.model(params, learner, core.nbytes),
        ("Learned", summary.counted(core.rows_learned, "event") + ", and frozen" * core.frozen),
        *policy_summary.columns(contexts, actions),
    ]
    return "\n".join(summary.facts(facts))


def _describe(core: Core, top: int) -> dict[str, Any]:
    spec = json.loads(core.spec)
    return {
        "learner": spec["name"],
        "params": spec["params"],
        "task": core.task,
        "label": core.label,
        "classes": core.classes,
        "positive": core.positive,
        "options": log_options(core),
        "rows_learned": core.rows_learned,
        "waiting": core.waiting,
        "nbytes": core.nbytes,
        "frozen": core.frozen,
        "encoder": json.loads(core.encoder or "null"),
        "columns": [] if core.encoder is None else json.loads(core.encoder_columns),
        "features": strongest(core, top),
    }


def _description_lines(found: dict[str, Any]) -> list[str]:
    model = f"{summary.call(found['learner'], found['params'])}, {summary.size(found['nbytes'])}"
    waiting = f"; {summary.counted(found['waiting'], 'label')} to come" if found["waiting"] else ""
    facts = [
        ("Model", model + (", frozen" if found["frozen"] else "")),
        ("Learned", summary.counted(found["rows_learned"], "row") + waiting),
        ("Task", summary.task(found["task"], found["label"], found["classes"], found["positive"])),
        *summary.options(found["options"]),
    ]
    if encoder := found["encoder"]:
        crossed = [":".join(names) for names in encoder["interactions"]]
        crosses = f", interactions {summary.listed(crossed)}" if crossed else ""
        facts.append(("Encoder", f"{encoder['bits']} bits, numeric {encoder['numeric']}{crosses}"))
    lines = summary.facts(facts)
    if found["columns"]:
        rows = [
            [
                c["name"],
                c["kind"],
                summary.number(c["mean"]),
                summary.number(c["deviation"]),
                f"{c['strays']:,}",
            ]
            for c in found["columns"]
        ]
        lines += [
            "",
            *summary.table([["column", "kind", "mean", "deviation", "strays"], *rows], 2),
        ]
    if found["features"]:
        several = len(found["classes"]) > 2
        rows = [
            [f["name"], *[f["label"]] * several, summary.number(f["weight"])]
            for f in found["features"]
        ]
        heading = ["strongest features", *["class"] * several, _weight_heading(found["positive"])]
        lines += ["", *summary.table([heading, *rows], 1 + several)]
    return lines


def _weight_heading(positive: Any) -> str:
    return "weight" if positive is None else f"weight for {positive}"


def _look_up(core: Core, lookups: tuple[str, ...], record: str | None) -> dict[str, Any]:
    from ..models.loading import wrap

    if core.encoder is None:
        raise ValueError("this model has learned from arrays, so its features have no columns")
    model = wrap(core)
    weights = {text: model.weight(*text.split("=", 1)) for text in lookups}
    found = {"positive": core.positive, "weights": _toward_positive(core, weights)}
    if record is None:
        return found
    try:
        event = json.loads(record)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"--explain takes a JSON object: {error}") from None
    if not isinstance(event, dict):
        raise ValueError('--explain takes a JSON object, such as {"site": "a", "price": 3.2}')
    return {
        **found,
        "contributions": _toward_positive(core, model.contributions(event)),
        "prediction": model.predict_one(event),
    }


def _toward_positive(core: Core, weights: dict[str, Any]) -> dict[str, Any]:
    return {name: toward_positive(core, weight) for name, weight in weights.items()}


def _lookup_lines(found: dict[str, Any], classifies: bool) -> list[str]:
    rows: list[list[object]] = []
    for name, weight in found["weights"].items():
        by_class = weight if isinstance(weight, dict) else {None: weight}
        for label, value in by_class.items():
            rows.append([name if label is None else f"{name}, for {label}", summary.number(value)])
    lines = summary.table([["feature", _weight_heading(found["positive"])], *rows]) if rows else []
    if parts := found.get("contributions"):
        rows = [[name, summary.number(part)] for name, part in parts.items()]
        scored = found["prediction"] if found["positive"] is None else found["positive"]
        total = f"score for {scored}" if classifies else "score"
        rows = [["feature", "contribution"], *rows, [total, summary.number(sum(parts.values()))]]
        lines += [""] * bool(lines) + summary.table(rows)
    return lines
