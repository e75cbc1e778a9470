//! Scoring a log with a model that learns nothing. Only reading and writing are sequential.

use std::collections::BTreeMap;

use onepass_core::base::store::AtomicFile;
use onepass_core::data::label::Label;
use onepass_core::data::record_list::RecordList;
use onepass_core::data::records::Records;
use onepass_core::encode::{Encoded, Encoder, SAMPLE_ROWS};
use onepass_core::learn::settings::Task;
use onepass_core::model::Model;
use onepass_core::model::pipeline::Pipeline;
use onepass_core::{Error, Result};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::columns::{id_columns, require_columns};
use super::counts::{Counts, extend_distinct};
use super::coverage::{Coverage, Held, stale_history_note};
use super::labels::LabelColumns;
use super::labels::classes::ClassList;
use super::monitor::{Monitor, Progress};
use super::options::Controls;
use super::scheduler::{self, BlockReader, StageGraph};
use crate::output::{Listing, OutputSchema, Part, RowBuffer, Style, Writer, prediction_columns};
use crate::source::{Block, Source};
use crate::with_records;

/// What there is to say about a scored log. Those of shards can be merged.
#[derive(Serialize, Deserialize)]
pub struct PredictSummary {
    counts: Counts,
    /// Of two classes, the one that the predictions are of.
    positive: Option<Label>,
    /// The model's columns for which no row had a usable value.
    unusable: BTreeMap<String, Held>,
    notes: Vec<String>,
}

impl PredictSummary {
    /// Adds that of later rows.
    pub fn merge(&mut self, other: &Self) {
        self.counts.merge(&other.counts);
        self.unusable.retain(|name, held| {
            *held = other.unusable.get(name).map_or(Held::Usable, |&theirs| theirs.max(*held));
            *held != Held::Usable
        });
        extend_distinct(&mut self.notes, &other.notes);
    }
}

#[derive(Default)]
struct BlockBuffers {
    block: Block,
    encoded: Encoded,
    labels: LabelColumns,
    predictions: Vec<f64>,
    text: RowBuffer,
}

struct Scorer<'a> {
    model: &'a Model,
    encoder: &'a Encoder,
    /// In the order of the prediction columns.
    classes: Vec<Label>,
    columns: usize,
    ids: Vec<String>,
    offset: Option<String>,
    output: OutputSchema,
    coverage: Coverage,
}

impl<'a> Scorer<'a> {
    /// Checks the leading rows of `source` against the model.
    fn new(
        pipeline: &'a Pipeline,
        source: &mut Source,
        ids: &[String],
        monitor: &Monitor,
    ) -> Result<Self> {
        let model = &pipeline.model;
        let encoder = pipeline.encoder()?;
        if !pipeline.is_started() {
            return Err(Error::Unsupported("the model has not seen any rows yet".into()));
        }
        let coverage = Coverage::new(encoder);
        let sample = take_sample(source, encoder, ids, monitor)?;
        let roles = source.roles()?;
        let mut ids = ids.to_vec();
        if !sample.is_empty() {
            ids = id_columns(&ids, roles, &sample)?;
            coverage.require_some(sample.fields())?;
        }

        let classes = ClassList::of_model(model)?.labels().to_vec();
        let columns = prediction_columns(model, classes.len())?;
        let mut output = OutputSchema::new(&ids);
        output.add(None, model, &classes, columns);
        Ok(Self {
            model,
            encoder,
            classes,
            columns,
            ids,
            offset: roles.initial.filter(|_| model.task() == Task::Regression).map(str::to_owned),
            output,
            coverage,
        })
    }

    fn score(&self, buffers: &mut BlockBuffers, style: Style) -> Result<()> {
        let BlockBuffers { block, encoded, labels, predictions, text } = buffers;
        block.parse()?;
        self.coverage.add(block)?;
        require_columns(block, self.ids.iter())?;
        with_records!(block, records => self.encoder.transform(records, encoded));
        labels.bad.clear();
        labels.read_offsets(&self.offset, block);
        for refusal in encoded.refused() {
            labels.reject(refusal.record, refusal.cause.clone());
        }
        predictions.resize(block.len() * self.columns, 0.0);
        let output = self.model.full_output();
        self.model.scorer(Some(output), &self.classes)?.write(encoded.rows(), predictions)?;

        text.clear();
        labels.bad.sort_by_key(|bad| bad.record);
        let mut start = 0;
        for end in labels.bad.iter().map(|bad| bad.record).chain([block.len()]) {
            let rows = Listing {
                records: &mut (start..end),
                offsets: labels.offsets.get(start..).unwrap_or_default(),
                labels: &self.classes,
                widens: false,
                models: &[(&predictions[start * self.columns..], self.columns)],
            };
            self.output.write(block, rows, style, text);
            start = end + 1;
        }
        Ok(())
    }
}

fn take_sample(
    source: &mut Source,
    encoder: &Encoder,
    ids: &[String],
    monitor: &Monitor,
) -> Result<RecordList> {
    let reader = encoder.clone();
    let ids = ids.to_vec();
    source.select(move |name| reader.reads(name) || ids.iter().any(|id| id == name));
    let gap = label_gap(encoder);
    if let Some((label, width)) = gap {
        source.allow_without(label, width);
    }
    // A live pipe is answered from its first row.
    let rows = if source.is_live() { 1 } else { SAMPLE_ROWS };
    let sample = source.sample(rows, &mut || monitor.is_interrupted())?;
    require_label_place(gap, sample.fields()).map(|()| sample)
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
    monitor: &mut Monitor,
) -> Result<PredictSummary> {
    let (writer, mut summary) = score_log(pipeline, source, ids, controls, monitor)?;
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
    monitor: &mut Monitor,
) -> Result<(Part, PredictSummary)> {
    let (writer, summary) = score_log(pipeline, source, ids, controls, monitor)?;
    Ok((writer.into_part(), summary))
}

fn score_log(
    pipeline: &Pipeline,
    mut source: Source,
    ids: &[String],
    controls: &Controls,
    monitor: &mut Monitor,
) -> Result<(Writer, PredictSummary)> {
    let scorer = Scorer::new(pipeline, &mut source, ids, monitor)?;
    let names = scorer.output.names.clone();
    let mut writer = Writer::open(controls.predictions.as_deref(), names, None)?;
    let style = writer.style();
    let progress = Progress::new(source.total());
    let mut counts = Counts::default();

    let mut graph = StageGraph::<Mutex<BlockBuffers>>::new();
    let scored = graph.parallel(&[], |buffers| scorer.score(&mut buffers.lock(), style));
    graph.ordered(&[scored], |buffers| {
        let BlockBuffers { block, labels, text, .. } = &mut *buffers.lock();
        counts.add_bad_rows(block, &mut labels.bad, controls.skip_bad_rows)?;
        counts.rows += (block.len() - labels.bad.len()) as u64;
        progress.set(counts.rows, block.done());
        writer.write(text)
    });
    let threads = scheduler::threads(controls.threads);
    let reader = BlockReader {
        caller_only: source.needs_caller(),
        read: &mut |buffers: &Mutex<BlockBuffers>| source.read(&mut buffers.lock().block),
    };
    let buffers = scheduler::buffers(threads, Mutex::default);
    graph.run(&buffers, threads, reader, &mut || monitor.poll(&progress).map(|()| true))?;

    let summary = PredictSummary {
        counts,
        positive: scorer.classes.last().filter(|_| scorer.classes.len() == 2).cloned(),
        unusable: scorer.coverage.into_unusable(),
        notes: source.notes().iter().cloned().chain(stale_history_note(scorer.encoder)).collect(),
    };
    Ok((writer, summary))
}
