//! A policy of the caller's own, which is asked about each event.

use onepass_core::Result;
use onepass_core::data::record_list::RecordList;
use onepass_core::data::records::{Cell, Records};
use onepass_core::encode::cells;
use onepass_core::model::bandit::Span;

use super::events::{Event, EventBlock};
use crate::source::Parsed;

/// Gives the probability of each action. It gets the context and then the actions, or the context
/// alone if they are as before, and the field that names an action.
pub type Ask<'a> = Box<dyn FnMut(&RecordList, &str) -> Result<Vec<f64>> + Send + 'a>;

pub(super) struct Rule<'a> {
    ask: Ask<'a>,
    /// The columns that tell what came of an event.
    hidden: Vec<String>,
    action_field: String,
    /// How many of the log's common actions it was last shown.
    shown: usize,
    question: RecordList,
}

impl<'a> Rule<'a> {
    pub fn new(ask: Ask<'a>, hidden: Vec<String>, action_field: String) -> Self {
        Self { ask, hidden, action_field, shown: 0, question: RecordList::default() }
    }

    pub fn probabilities(&mut self, block: &EventBlock, event: &Event) -> Result<Vec<f64>> {
        let is_text = matches!(block.block.records(), Parsed::Table(_));
        self.question.clear();
        append(block.context(event), &self.hidden, is_text, &mut self.question);
        let common = if event.has_own_actions { 0 } else { event.actions.len() };
        if std::mem::replace(&mut self.shown, common) != event.actions.len() || common == 0 {
            append(block.actions(event), &[], !event.has_own_actions, &mut self.question);
        }
        (self.ask)(&self.question, &self.action_field)
    }
}

fn append(records: Span, hidden: &[String], is_text: bool, out: &mut RecordList) {
    for record in 0..records.len() {
        records.visit(record, |field, cell| {
            let name = &records.fields()[field];
            if !hidden.contains(name) {
                let field = out.field(name.as_bytes());
                out.push(field, if is_text { typed(cell) } else { cell });
            }
        });
        out.end_record();
    }
}

/// The value that text spells. Ids such as `007` and `12e45678` stay as they are.
fn typed(cell: Cell) -> Cell {
    let Cell::Text(bytes) = cell else { return cell };
    let Ok(text) = str::from_utf8(bytes) else { return cell };
    let whole = text.parse().ok().filter(|whole: &i64| whole.to_string() == text);
    let fraction = || cells::number(cell).filter(|_| text.contains(['.', '-', '+']));
    let value = whole.map(Cell::Integer).or_else(|| cells::boolean(cell).map(Cell::Bool));
    let missing = || cells::is_missing(cell).then_some(Cell::Missing);
    value.or_else(missing).or_else(|| fraction().map(Cell::Number)).unwrap_or(cell)
}
