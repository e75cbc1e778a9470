//! The stages that each block of a replay passes.
//!
//! parse and hash → admit → for each model, learn → evaluate; and, from all models, format → write.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use onepass_core::base::parallel;
use onepass_core::data::dataset::Interrupt;
use onepass_core::encode::Encoded;
use onepass_core::eval::Evaluator;
use onepass_core::learn::learner::Output;
use onepass_core::model::{Model, append_room};
use onepass_core::{Error, Result};
use parking_lot::{Mutex, RwLock};

use super::Meter;
use super::gate::{Prepared, Run};
use super::options::Controls;
use super::schedule::Plan;
use super::setup::require_column;
use super::state::{Checkpoint, Lane, step_columns};
use super::tally::Score;
use super::trivial::Trivial;
use crate::output::{Listing, OutputSchema, RowBuffer, Style, Writer};
use crate::source::{Block, Parsed};
use crate::with_records;

/// A slow learner is asked to stop after at most this many rows.
const ROWS_PER_CHECK: usize = 1024;

/// One model's predictions for the kept rows of a block, run after run.
#[derive(Default)]
struct Predicted {
    values: Vec<f64>,
    /// By run.
    columns: Vec<usize>,
    seconds: f64,
}

impl Predicted {
    fn by_run<'a>(&'a self, runs: &'a [Run]) -> impl Iterator<Item = (&'a Run, &'a [f64], usize)> {
        let mut rest = &self.values[..];
        runs.iter().zip(&self.columns).map(move |(run, &columns)| {
            (run, rest.split_off(..run.rows.len() * columns).unwrap_or_default(), columns)
        })
    }
}

/// Reused room for one block. The plan orders all access, so the locks are never waited for.
pub struct Slot {
    pub prepared: RwLock<Prepared>,
    predicted: Vec<RwLock<Predicted>>,
    text: Mutex<RowBuffer>,
}

impl Slot {
    pub fn new(state: &Checkpoint) -> Self {
        let mut prepared = Prepared::default();
        prepared.encoded.resize_with(state.gate.groups.len(), Encoded::default);
        let predicted = state.lanes.iter().map(|_| RwLock::default()).collect();
        Self { prepared: RwLock::new(prepared), predicted, text: Mutex::default() }
    }
}

/// What the stages share besides the state.
pub struct Surroundings<'a> {
    pub controls: &'a Controls,
    pub threads: usize,
    pub meter: &'a Meter,
    pub interrupt: Interrupt<'a>,
    /// Set when the run is cut off at [`Controls::max_rows`].
    pub full: &'a AtomicBool,
}

pub fn plan<'a>(
    state: &'a mut Checkpoint,
    writer: Option<&'a mut Writer>,
    around: &'a Surroundings,
) -> Plan<'a, Slot> {
    let Checkpoint { setup, gate, lanes, trivial, tally, sheet, .. } = state;
    let (setup, sheet, counts) = (&*setup, &*sheet, &mut tally.counts);
    let mut plan = Plan::<Slot>::new();

    let schemas: Vec<_> = gate.groups.iter().map(|group| group.encoder.schema()).collect();
    let published = std::sync::Arc::new(Mutex::new(schemas));
    let schemas = published.clone();
    let prepared = plan.any_order(&[], move |slot| {
        let Prepared { block, facts, encoded, .. } = &mut *slot.prepared.write();
        block.parse()?;
        require_columns(block, setup.columns())?;
        let schemas = schemas.lock().clone();
        facts.read(setup, block);
        with_records!(block, records => {
            schemas.iter().zip(encoded).for_each(|(schema, out)| schema.encode(records, out));
        });
        Ok(())
    });
    let admitted = plan.in_order(&[prepared], move |slot| {
        if around.controls.max_rows.is_some_and(|most| counts.rows + counts.skipped >= most.max(1))
        {
            around.full.store(true, Relaxed);
            return Err(Error::Interrupted);
        }
        let work = &mut *slot.prepared.write();
        gate.admit(setup, around.controls.skip_bad_rows, counts, work)?;
        for (schema, group) in published.lock().iter_mut().zip(&gate.groups) {
            *schema = group.encoder.schema();
        }
        around.meter.set(counts.rows, work.block.done());
        Ok(())
    });

    let outputs: Vec<_> = lanes.iter().map(|lane| Output::of_step(lane.model.settings())).collect();
    let mut learned = Vec::new();
    for (index, Lane { model, group }) in lanes.iter_mut().enumerate() {
        learned.push(plan.settled(&[admitted], move |slot| {
            let out = &mut slot.predicted[index].write();
            parallel::at_most(around.threads, || {
                learn(model, *group, &slot.prepared.read(), out, around.interrupt)
            })
        }));
    }
    for (index, score) in tally.scores.iter_mut().enumerate() {
        let output = outputs[index];
        plan.in_order(&[learned[index]], move |slot| {
            evaluate(score, output, &slot.prepared.read(), &slot.predicted[index].read());
            Ok(())
        });
    }
    if let Some(evaluator) = &mut tally.baseline {
        let mut room = Vec::new();
        plan.in_order(&[admitted], move |slot| {
            evaluate_trivial(trivial, evaluator, &slot.prepared.read(), &mut room);
            Ok(())
        });
    }
    if let Some(writer) = writer {
        let (style, widens) = (writer.style(), writer.can_widen());
        let formatted = plan.any_order(&learned, move |slot| {
            format(sheet, style, widens, slot);
            Ok(())
        });
        plan.in_order(&[formatted], move |slot| writer.write(&slot.text.lock()));
    }
    plan
}

/// Refuses a table that lacks one of `columns`. In other formats a record may leave any out.
pub fn require_columns<'a>(
    block: &Block,
    mut columns: impl Iterator<Item = &'a String>,
) -> Result<()> {
    if matches!(block.records(), Parsed::List(_)) || block.is_empty() {
        return Ok(());
    }
    let (input, fields) = (block.place(0).input, block.fields());
    columns.try_for_each(|column| require_column(&input, column, fields))
}

fn learn(
    model: &mut Model,
    group: usize,
    work: &Prepared,
    out: &mut Predicted,
    interrupt: Interrupt,
) -> Result<()> {
    let start = Instant::now();
    let batch = work.batch(group, model.task());
    out.values.clear();
    out.columns.clear();
    for run in &work.runs {
        let columns = step_columns(model, run.labels.len())?;
        for first in run.steps.clone().step_by(ROWS_PER_CHECK) {
            interrupt()?;
            let steps = first..run.steps.end.min(first + ROWS_PER_CHECK);
            let before = append_room(&mut out.values, steps.len() * columns);
            model.learn_block(batch.slice(steps), &run.labels, before)?;
        }
        out.columns.push(columns);
        work.keep_rows(run, columns, &mut out.values);
    }
    out.seconds = start.elapsed().as_secs_f64();
    Ok(())
}

fn evaluate(score: &mut Score, output: Output, work: &Prepared, predicted: &Predicted) {
    score.seconds += predicted.seconds;
    for (run, predictions, _) in predicted.by_run(&work.runs) {
        match &mut score.evaluator {
            Some(evaluator) => evaluator.add(work.scored(run, predictions)),
            None if output == Output::Transform => {}
            None => predictions.iter().for_each(|&value| {
                let verdict = if output == Output::Score {
                    1 - 2 * i64::from(value < 0.0)
                } else {
                    value as i64
                };
                *score.verdicts.entry(verdict).or_default() += 1;
            }),
        }
    }
}

fn evaluate_trivial(
    trivial: &mut Trivial,
    evaluator: &mut Evaluator,
    work: &Prepared,
    room: &mut Vec<f64>,
) {
    let (targets, weights) = work.steps();
    for run in &work.runs {
        let (steps, classes) = (run.steps.clone(), run.labels.len());
        room.clear();
        let before = append_room(room, steps.len() * classes.max(1));
        trivial.learn(&targets[steps.clone()], &weights[steps], classes, before);
        work.keep_rows(run, classes.max(1), room);
        evaluator.add(work.scored(run, room));
    }
}

fn format(sheet: &OutputSchema, style: Style, widens: bool, slot: &Slot) {
    let (work, mut text) = (slot.prepared.read(), slot.text.lock());
    let predicted: Vec<_> = slot.predicted.iter().map(RwLock::read).collect();
    let mut models: Vec<_> = predicted.iter().map(|model| model.by_run(&work.runs)).collect();
    text.clear();
    for run in &work.runs {
        let models = models.iter_mut().filter_map(Iterator::next);
        let rows = Listing {
            records: &mut run.rows.clone().map(|row| work.record(row)),
            offsets: work.facts.offsets.get(run.rows.clone()).unwrap_or_default(),
            labels: &run.labels,
            widens,
            models: &models.map(|(_, values, columns)| (values, columns)).collect::<Vec<_>>(),
        };
        sheet.write(&work.block, rows, style, &mut text);
    }
}
