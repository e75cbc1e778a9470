//! The log of decisions, in the DSJSON that a replay reads.

use onepass_core::data::records::{Cell, Records};
use onepass_core::encode::cells;
use onepass_core::model::bandit::{Choice, Span};
use serde_json::{Map, Value, json};

/// A decision's line, but for its reward.
pub(super) fn entry(
    id: &str,
    (context, actions): (Span, Span),
    choice: Choice,
    probabilities: &[f64],
) -> String {
    let mut shared = object(context, 0);
    shared.insert("_multi".into(), (0..actions.len()).map(|at| object(actions, at)).collect());
    // Vowpal Wabbit wants the chosen action first.
    let others = (0..actions.len()).filter(|&at| at != choice.index);
    let order = std::iter::once(choice.index).chain(others);
    let entry = json!({
        "_label_probability": choice.probability,
        "_label_Action": choice.index + 1,
        "_labelIndex": choice.index,
        "EventId": id,
        "a": Vec::from_iter(order.clone().map(|at| at + 1)),
        "c": shared,
        "p": Vec::from_iter(order.map(|at| probabilities[at])),
    });
    entry.to_string()
}

fn object(records: Span, record: usize) -> Map<String, Value> {
    let mut object = Map::new();
    records.visit(record, |field, cell| {
        let value = match cell {
            Cell::Missing => Value::Null,
            Cell::Integer(whole) => whole.into(),
            Cell::Number(number) if !number.is_infinite() => number.into(),
            Cell::Bool(flag) => flag.into(),
            _ => cells::word(cell).into(),
        };
        let name = &records.fields()[field];
        match object.get_mut(name) {
            None => drop(object.insert(name.clone(), value)),
            Some(Value::Array(items)) => items.push(value),
            Some(first) => *first = Value::Array(vec![first.take(), value]),
        }
    });
    object
}

/// The line of an `entry`, unless that is empty. The format has costs, and none for an unknown
/// reward.
pub(super) fn line(entry: &str, reward: Option<f64>) -> Option<String> {
    let rest = entry.strip_prefix('{')?;
    let cost = reward.map(|reward| format!("\"_label_cost\":{},", Value::from(0.0 - reward)));
    Some(["{", &cost.unwrap_or_default(), rest].concat())
}
