//! The events of a block: each one's context, its actions, and what the log says came of it.

use std::ops::Range;
use std::sync::Arc;

use onepass_core::Result;
use onepass_core::data::record_list::RecordList;
use onepass_core::data::records::{Cell, Records};
use onepass_core::encode::cells;
use onepass_core::model::bandit::Span;

use super::actions::ActionSet;
use super::setup::{Columns, Propensity};
use crate::driver::columns::require_columns;
use crate::driver::counts::BadRecord;
use crate::source::{Block, Parsed, decisions};
use crate::with_records;

pub(super) struct Event {
    /// The record of its context, and that which says what was done.
    pub context: usize,
    pub decision: usize,
    /// Records of the block if it `has_own_actions`, and otherwise of the set of actions.
    pub actions: Range<usize>,
    pub has_own_actions: bool,
    /// The position of the logged action, or of the right class. It is past the end of `actions`
    /// if the log has not shown it before. Absent if nothing can be learned.
    pub taken: Option<usize>,
    pub reward: f64,
    pub propensity: f64,
    pub weight: f64,
}

/// The events of `records` that are good, with the others added to `bad`. Those that have no
/// actions of their own still need [`resolve`].
pub(super) fn read(
    records: &RecordList,
    columns: &Columns,
    bad: &mut Vec<BadRecord>,
    events: &mut Vec<Event>,
) {
    let fields = Fields::new(records, columns);
    let counts = records.find_field(decisions::ACTION_COUNT).filter(|_| columns.has_decisions);
    events.clear();
    for decision in 0..records.len() {
        let (context, actions) = match counts.map(|field| records.cell(decision, field)) {
            None => (decision, 0..0),
            Some(Cell::Integer(count)) => {
                (decision - count as usize - 1, decision - count as usize..decision)
            }
            Some(_) => continue,
        };
        let mut event = Event {
            context,
            decision,
            has_own_actions: !actions.is_empty(),
            actions,
            taken: None,
            reward: 0.0,
            propensity: 1.0,
            weight: 1.0,
        };
        match fields.complete(&mut event) {
            Ok(()) => events.push(event),
            Err(cause) => bad.push(BadRecord { record: decision, cause }),
        }
    }
}

/// Where the columns with a role lie in one block.
struct Fields<'a> {
    records: &'a RecordList,
    columns: &'a Columns,
    action: Option<usize>,
    reward: Option<usize>,
    propensity: Option<usize>,
    weight: Option<usize>,
}

impl<'a> Fields<'a> {
    fn new(records: &'a RecordList, columns: &'a Columns) -> Self {
        let find = |name: Option<&String>| records.find_field(name?);
        Self {
            records,
            columns,
            action: find(Some(&columns.action)),
            reward: find(columns.reward.as_ref()),
            propensity: find(columns.propensity.column()),
            weight: find(columns.weight.as_ref()),
        }
    }

    fn cell(&self, event: &Event, field: Option<usize>) -> Option<Cell<'a>> {
        Some(self.records.cell(event.decision, field?)).filter(|&cell| !cells::is_missing(cell))
    }

    /// The number in a cell unless it is empty, or why it is not the `wanted` one.
    fn number(
        &self,
        event: &Event,
        (role, field): (&str, Option<usize>),
        wanted: &str,
        is_valid: impl Fn(&f64) -> bool,
    ) -> Result<Option<f64>, String> {
        let Some(cell) = self.cell(event, field) else { return Ok(None) };
        let cause = || format!("the {role} is {:?}, and must be {wanted}", cells::word(cell));
        cells::number(cell.untyped()).filter(is_valid).map(Some).ok_or_else(cause)
    }

    fn complete(&self, event: &mut Event) -> Result<(), String> {
        let weight = ("weight", self.weight);
        let weight = self.number(event, weight, "0 to 1e15", |w| (0.0..=1e15).contains(w))?;
        if weight.is_none() && self.columns.requires_weight {
            return Err("the weight is missing".into());
        }
        event.weight = weight.unwrap_or(1.0);
        let action = self.cell(event, self.action);
        if self.columns.is_simulated() {
            event.taken = action.map(|_| 0);
            return Ok(());
        }
        let is_probability = |&p: &f64| p > 0.0 && p <= 1.0;
        let propensity = ("propensity", self.propensity);
        let propensity = match self.columns.propensity {
            Propensity::Constant(constant) => Some(constant),
            _ => self.number(event, propensity, "above 0 and at most 1", is_probability)?,
        };
        let reward = self.number(event, ("reward", self.reward), "a finite number", |_| true)?;
        let Some(reward) = reward else { return Ok(()) };
        event.reward = reward;
        event.propensity = propensity.ok_or("the propensity is missing")?;
        let count = event.actions.len();
        event.taken = Some(match action.ok_or("the action is missing")? {
            _ if !event.has_own_actions => 0,
            Cell::Integer(position) if (0..count as i64).contains(&position) => position as usize,
            _ => {
                return Err(format!("the action that was taken is not one of the event's {count}"));
            }
        });
        Ok(())
    }
}

/// Gives the events that have no actions of their own those of `set`, which learns of new ones.
pub(super) fn resolve(
    records: &RecordList,
    columns: &Columns,
    set: &mut ActionSet,
    bad: &mut Vec<BadRecord>,
    events: &mut Vec<Event>,
) -> Result<()> {
    let fields = Fields::new(records, columns);
    let known = bad.len();
    for event in events.iter_mut().filter(|event| !event.has_own_actions) {
        event.actions = 0..set.len();
        let Some(cell) = fields.cell(event, fields.action) else { continue };
        match set.find(cell, &columns.action)? {
            Some(position) => event.taken = event.taken.and(Some(position)),
            None => bad.push(BadRecord {
                record: event.decision,
                cause: format!("{:?} is not in the table of actions", cells::word(cell)),
            }),
        }
    }
    let mut unlisted = bad[known..].iter().peekable();
    events.retain(|event| unlisted.next_if(|bad| bad.record == event.decision).is_none());
    Ok(())
}

/// A block, and its events.
#[derive(Default)]
pub(super) struct EventBlock {
    pub block: Block,
    /// The records, unless the block has them as a list.
    copy: RecordList,
    pub events: Vec<Event>,
    pub bad: Vec<BadRecord>,
    /// The set of actions as it was after this block.
    set: Arc<RecordList>,
}

fn listed<'a>(block: &'a Block, copy: &'a RecordList) -> &'a RecordList {
    if let Parsed::List(list) = block.records() { list } else { copy }
}

impl EventBlock {
    /// The parallel stage.
    pub fn parse(&mut self, columns: &Columns) -> Result<()> {
        let Self { block, copy, events, bad, .. } = self;
        block.parse()?;
        require_columns(block, columns.all())?;
        bad.clear();
        if let Parsed::List(_) = block.records() {
            for name in columns.with_roles().filter(|_| !columns.has_decisions) {
                let lists = block.field(name).map_or_else(Vec::new, |field| block.lists(field));
                let cause = format!("column {name:?} has several values");
                bad.extend(
                    lists.into_iter().map(|record| BadRecord { record, cause: cause.clone() }),
                );
            }
        } else {
            copy.clear();
            with_records!(block, records => copy.extend_from(records, 0..records.len(), usize::MAX));
        }
        let lists = bad.len();
        read(listed(block, copy), columns, bad, events);
        events.retain(|event| bad[..lists].iter().all(|bad| bad.record != event.decision));
        Ok(())
    }

    /// The ordered stage.
    pub fn resolve(&mut self, columns: &Columns, set: &mut ActionSet) -> Result<()> {
        let records = listed(&self.block, &self.copy);
        resolve(records, columns, set, &mut self.bad, &mut self.events)?;
        self.set = set.snapshot();
        Ok(())
    }

    pub fn context(&self, event: &Event) -> Span<'_> {
        Span::one(listed(&self.block, &self.copy), event.context)
    }

    pub fn actions(&self, event: &Event) -> Span<'_> {
        let own = listed(&self.block, &self.copy);
        Span::new(if event.has_own_actions { own } else { &self.set }, event.actions.clone())
    }

    /// The action at `position` in the set.
    pub fn of_set(&self, position: usize) -> Span<'_> {
        Span::one(&self.set, position)
    }
}
