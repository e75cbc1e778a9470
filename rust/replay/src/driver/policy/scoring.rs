//! The last stage of a replay of decisions: counts, estimates and the predictions file.

use onepass_core::Result;
use onepass_core::data::records::{Cell, Records};
use onepass_core::eval::{Trial, ValueEstimator};

use super::events::{Event, EventBlock};
use super::play::Turn;
use super::setup::Columns;
use crate::driver::counts::{BadRecord, Counts};
use crate::driver::options::Controls;
use crate::output::{IdColumn, RowBuffer, Writer};
use crate::source::decisions;

const OF_LOGGED: [&str; 3] = ["probability", "prediction", "expected"];
const OF_SIMULATED: [&str; 3] = ["action", "probability", "reward"];

pub(super) struct Scoreboard<'a> {
    columns: &'a Columns,
    controls: &'a Controls,
    /// What the column that names the actions is called in their records.
    action_field: String,
    warmup: u64,
    pub counts: Counts,
    /// The most actions that an event had.
    pub most_actions: usize,
    pub estimators: Vec<ValueEstimator>,
    pub writer: Option<Writer>,
    text: RowBuffer,
}

impl<'a> Scoreboard<'a> {
    /// For the bandits of these `names`.
    pub fn new(
        names: &[&str],
        columns: &'a Columns,
        controls: &'a Controls,
        action_field: String,
        warmup: u64,
    ) -> Result<Self> {
        let id = |name: &String| if name == decisions::ID { "id".into() } else { name.clone() };
        let mut header: Vec<_> = columns.ids.iter().map(id).collect();
        for name in names {
            let owner = if names.len() > 1 { format!("{name}:") } else { String::new() };
            let own = if columns.is_simulated() { OF_SIMULATED } else { OF_LOGGED };
            header.extend(own.map(|column| format!("{owner}{column}")));
        }
        let open = |path| Writer::open(Some(path), header, None);
        Ok(Self {
            columns,
            controls,
            action_field,
            warmup,
            counts: Counts::default(),
            most_actions: 0,
            estimators: vec![ValueEstimator::default(); names.len()],
            writer: controls.predictions.as_deref().map(open).transpose()?,
            text: RowBuffer::default(),
        })
    }

    /// Takes in each bandit's `turns` at a block. An event that one refused counts for none.
    pub fn add(&mut self, block: &mut EventBlock, turns: &[&[Result<Turn, String>]]) -> Result<()> {
        let mut bad = std::mem::take(&mut block.bad);
        let ids = self.columns.ids.iter().map(|name| (IdColumn::new(&block.block, name), name));
        let ids: Vec<_> = ids.collect();
        self.text.clear();
        for (index, event) in block.events.iter().enumerate() {
            if let Some(cause) = turns.iter().find_map(|own| own[index].as_ref().err()) {
                bad.push(BadRecord { record: event.decision, cause: cause.clone() });
                continue;
            }
            let turns = || turns.iter().flat_map(|own| &own[index]);
            self.counts.rows += 1;
            self.counts.unlabelled += u64::from(event.taken.is_none());
            self.most_actions = self.most_actions.max(event.actions.len());
            if self.counts.rows > self.warmup && event.weight > 0.0 {
                for (estimator, turn) in self.estimators.iter_mut().zip(turns()) {
                    turn.trial.inspect(|&trial| estimator.add(trial, event.weight));
                }
            }
            let Some(style) = self.writer.as_ref().map(Writer::style) else { continue };
            let is_first = self.text.bytes.is_empty();
            for (id, name) in &ids {
                if is_first {
                    id.declare(style, &mut self.text);
                }
                let record = if *name == decisions::ID { event.decision } else { event.context };
                id.push(record, style, &mut self.text);
            }
            for turn in turns() {
                self.write(block, event, turn, |cell, text| style.push(cell, text));
            }
            style.end_row(&mut self.text);
        }
        self.counts.add_bad_rows(&block.block, &mut bad, self.controls.skip_bad_rows)?;
        self.writer.as_mut().map_or(Ok(()), |writer| writer.write(&self.text))
    }

    fn write(
        &mut self,
        block: &EventBlock,
        event: &Event,
        turn: &Turn,
        push: impl Fn(Cell, &mut RowBuffer),
    ) {
        let (actions, mut cells) = (block.actions(event), [Cell::Missing; 3]);
        if let Some(choice) = turn.choice {
            let key = actions.find_field(&self.action_field);
            cells[0] = key.map_or(Cell::Missing, |key| actions.cell(choice.index, key));
            cells[1] = Cell::Number(choice.probability);
        }
        match turn.trial {
            Some(Trial::Logged { probability, prediction, expected, .. }) => {
                cells = [probability, prediction, expected].map(Cell::Number);
            }
            Some(Trial::Played(reward)) => cells[2] = Cell::Number(reward),
            None => {}
        }
        cells.into_iter().for_each(|cell| push(cell, &mut self.text));
    }
}
