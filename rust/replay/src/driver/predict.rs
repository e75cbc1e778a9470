//! Scoring a log with a model that learns nothing. Only reading and writing are sequential.

use onepass_core::base::store::AtomicFile;
use onepass_core::data::label::Label;
use onepass_core::data::records::Records;
use onepass_core::encode::{Encoded, Encoder, Kind, SAMPLE_ROWS};
use onepass_core::learn::learner::Output;
use onepass_core::learn::settings::Task;
use onepass_core::model::Model;
use onepass_core::model::pipeline::Pipeline;
use onepass_core::{Error, Result};
use parking_lot::Mutex;
use serde::Serialize;

use super::classes::ClassList;
use super::facts::{Facts, Fault};
use super::labels::Reading;
use super::options::Controls;
use super::schedule::{Feed, Plan, threads_and_blocks};
use super::setup::id_columns;
use super::stages::require_columns;
use super::state::{encoder_of, step_columns};
use super::tally::Counts;
use super::{Meter, Watch, take_sample};
use crate::output::{Listing, OutputSchema, Part, RowBuffer, Style, Writer};
use crate::source::{Block, Source};
use crate::with_records;

/// What became of a log's rows, and what its user should know.
#[derive(Serialize)]
pub struct Summary {
    #[serde(flatten)]
    counts: Counts,
    notes: Vec<String>,
}

#[derive(Default)]
struct Slot {
    block: Block,
    encoded: Encoded,
    facts: Facts,
    predictions: Vec<f64>,
    text: RowBuffer,
}

struct Scorer<'a> {
    model: &'a Model,
    encoder: &'a Encoder,
    labels: Vec<Label>,
    columns: usize,
    /// The columns that a table must have.
    needed: Vec<String>,
    offset: Option<String>,
    sheet: OutputSchema,
    style: Style,
}

impl Scorer<'_> {
    fn score(&self, slot: &mut Slot) -> Result<()> {
        let Slot { block, encoded, facts, predictions, text } = slot;
        block.parse()?;
        require_columns(block, self.needed.iter())?;
        facts.faults.clear();
        with_records!(block, records => self.encoder.transform(records, encoded));
        facts.read_offsets(&self.offset, block);
        for refusal in encoded.refused() {
            facts.reject(refusal.record, refusal.cause.clone());
        }
        predictions.resize(block.len() * self.columns, 0.0);
        let output = Output::of_step(self.model.settings());
        self.model.predict_block(output, encoded.rows(), &self.labels, predictions)?;

        text.clear();
        facts.faults.sort_by_key(|fault| fault.record);
        let (bad, mut start) = (facts.faults.iter().map(|&Fault { record, .. }| record), 0);
        for end in bad.chain([block.len()]) {
            let rows = Listing {
                records: &mut (start..end),
                offsets: facts.offsets.get(start..).unwrap_or_default(),
                labels: &self.labels,
                widens: false,
                models: &[(&predictions[start * self.columns..], self.columns)],
            };
            self.sheet.write(block, rows, self.style, text);
            start = end + 1;
        }
        Ok(())
    }
}

/// The classes in the order of the prediction columns.
fn labels_of(model: &Model) -> Result<Vec<Label>> {
    if model.task() != Task::Classification {
        return Ok(Vec::new());
    }
    let known = model.classes().labels();
    let reading = Reading::like(known).unwrap_or(Reading::Numbers);
    let positive = model.positive.as_ref().filter(|_| known.len() <= 2);
    Ok(ClassList::new(known.to_vec(), &reading, positive)?.labels().to_vec())
}

/// If the model's columns are named by position and some follow the label: the label's place, and
/// the width of a table that lacks it.
fn label_gap(encoder: &Encoder) -> Option<(usize, usize)> {
    let place = |name: &str| name.parse::<usize>().ok();
    let last = encoder.columns().iter().filter_map(|column| place(&column.name)).max()?;
    Some((place(encoder.label()?)?, last)).filter(|&(label, width)| label < width)
}

/// Refuses columns that bring their own numbers as names, if these have shifted into the `gap`.
fn require_label_place(gap: Option<(usize, usize)>, fields: &[String]) -> Result<()> {
    let numbered = fields.iter().enumerate().all(|(at, field)| field.parse() == Ok(at));
    match gap {
        Some((label, width)) if numbered && width == fields.len() => Err(Error::Input(format!(
            "the log's columns are numbered, and one fewer than the model learned from; if it \
             lacks the label, add an empty column {label} in its place"
        ))),
        _ => Ok(()),
    }
}

/// Writes a prediction for each row of `source`, beside its `ids`, to [`Controls::predictions`].
pub fn predict(
    pipeline: &Pipeline,
    source: Source,
    ids: &[String],
    controls: &Controls,
    watch: &mut Watch,
) -> Result<Summary> {
    let (writer, mut summary) = score(pipeline, source, ids, controls, watch)?;
    AtomicFile::commit(writer.finish(&mut summary.notes)?).map(|()| summary)
}

/// Like [`predict`] without [`Controls::predictions`]: the rows are returned, for [`write_parts`].
///
/// [`write_parts`]: super::write_parts
pub fn predict_part(
    pipeline: &Pipeline,
    source: Source,
    ids: &[String],
    controls: &Controls,
    watch: &mut Watch,
) -> Result<(Part, Summary)> {
    score(pipeline, source, ids, controls, watch)
        .map(|(writer, summary)| (writer.into_part(), summary))
}

fn score(
    pipeline: &Pipeline,
    mut source: Source,
    ids: &[String],
    controls: &Controls,
    watch: &mut Watch,
) -> Result<(Writer, Summary)> {
    let (model, encoder) = (&pipeline.model, encoder_of(pipeline)?);
    if !pipeline.is_started() {
        return Err(Error::Unsupported("the model has not seen any rows yet".into()));
    }
    let (reader, own) = (encoder.clone(), ids.to_vec());
    source.select(move |name| reader.reads(name) || own.iter().any(|id| id == name));
    let gap = label_gap(encoder);
    if let Some((label, width)) = gap {
        source.allow_without(label, width);
    }
    // A live pipe is answered from its first row.
    let rows = if source.is_live() { 1 } else { SAMPLE_ROWS };
    let (sample, roles) = (take_sample(&mut source, rows, watch)?, source.roles()?);
    let ids = if sample.is_empty() { ids.to_vec() } else { id_columns(ids, roles, &sample)? };
    let features = encoder.columns().into_iter().filter(|column| column.kind != Kind::Ignored);
    let features: Vec<_> = features.map(|column| column.name).collect();
    let known = |field: &String| features.binary_search(field).is_ok();
    if !sample.is_empty() && !features.is_empty() && !sample.fields().iter().any(known) {
        return Err(Error::Input(format!(
            "the log has none of the model's columns, such as {:?}; its first is {:?}",
            features[0],
            sample.fields().first().map_or("", String::as_str)
        )));
    }
    require_label_place(gap, sample.fields())?;

    let labels = labels_of(model)?;
    let (columns, mut sheet) = (step_columns(model, labels.len())?, OutputSchema::new(&ids));
    sheet.add(None, model, &labels, columns);
    let mut writer = Writer::open(controls.predictions.as_deref(), sheet.names.clone(), None)?;
    let offset = roles.initial.filter(|_| model.task() == Task::Regression).map(str::to_owned);
    let needed = [features, ids.clone()].concat();
    let scorer =
        Scorer { model, encoder, labels, columns, needed, offset, sheet, style: writer.style() };

    let (meter, mut counts) = (Meter::new(source.total()), Counts::default());
    let mut plan = Plan::<Mutex<Slot>>::new();
    let scored = plan.any_order(&[], |slot| scorer.score(&mut slot.lock()));
    plan.in_order(&[scored], |slot| {
        let Slot { block, facts, text, .. } = &mut *slot.lock();
        counts.bad_rows(block, &mut facts.faults, controls.skip_bad_rows)?;
        counts.rows += (block.len() - facts.faults.len()) as u64;
        meter.set(counts.rows, block.done());
        writer.write(text)
    });
    let (threads, blocks) = threads_and_blocks(controls.threads);
    let slots: Vec<_> = (0..blocks).map(|_| Mutex::default()).collect();
    let caller_only = source.needs_caller();
    let read = &mut |slot: &Mutex<Slot>| source.read(&mut slot.lock().block);
    plan.run(&slots, threads, Feed { read, caller_only }, &mut || {
        watch.look(&meter).map(|()| true)
    })?;
    drop(plan);
    Ok((writer, Summary { counts, notes: source.notes().to_vec() }))
}
