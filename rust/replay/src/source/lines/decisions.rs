//! What the formats of logged decisions share.
//!
//! An event is several records: its context, then each of its own actions if it has any, and last
//! one with the fields here.

use std::ops::Range;

use onepass_core::data::record_list::RecordList;
use onepass_core::data::records::Cell;

use crate::source::Roles;

/// How many actions the event has of its own. Only the last record of an event has this field.
pub const ACTION_COUNT: &str = "_actions";
/// The position of the action that was taken among those, or without any its name.
pub const ACTION: &str = "_action";
/// Minus the cost.
pub const REWARD: &str = "_reward";
/// The probability that the action had.
pub const PROPENSITY: &str = "_propensity";
/// How many events this one stands for.
pub const WEIGHT: &str = "_weight";
/// The name of the event.
pub const ID: &str = "_id";

const FIXED: [&str; 6] = [ACTION_COUNT, ACTION, REWARD, PROPENSITY, WEIGHT, ID];
pub(in crate::source) const ROLES: Roles =
    Roles { label: None, weight: None, initial: None, tag: None, group: None, has_decisions: true };

pub(super) fn begin(list: &mut RecordList) {
    list.fix_fields(&FIXED.map(str::as_bytes));
}

/// What a log says of the decision in one event.
#[derive(Default)]
pub(super) struct Decision {
    pub action_count: usize,
    pub action: Option<Action>,
    pub cost: Option<f64>,
    pub propensity: Option<f64>,
    pub weight: Option<f64>,
    /// Where its text lies.
    pub id: Option<Range<usize>>,
}

pub(super) enum Action {
    Position(i64),
    /// Where its name lies.
    Named(Range<usize>),
}

impl Decision {
    /// Appends the last record of the event.
    pub fn write(self, list: &mut RecordList) {
        list.push(0, Cell::Integer(self.action_count as i64));
        match self.action {
            Some(Action::Position(position)) => list.push(1, Cell::Integer(position)),
            Some(Action::Named(name)) => list.push_span(1, Cell::Text(&[]), name),
            None => {}
        }
        let reward = self.cost.map(|cost| 0.0 - cost);
        for (field, number) in (2..).zip([reward, self.propensity, self.weight]) {
            number.inspect(|&number| list.push(field, Cell::Number(number)));
        }
        if let Some(id) = self.id {
            list.push_span(5, Cell::Text(&[]), id);
        }
        list.end_record();
    }
}
