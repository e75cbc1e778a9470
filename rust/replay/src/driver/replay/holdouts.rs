//! Late rows of the log beside copies of the models that have not learned them, from which a report
//! can work out the columns that matter. The copies are some of those that the run takes anyway.

use std::ops::Range;
use std::sync::Arc;

use onepass_core::encode::Encoder;
use onepass_core::eval::RowSample;
use onepass_core::model::Model;

use super::block::PreparedBlock;
use super::snapshots::positions;
use super::state::Checkpoint;
use crate::with_records;

/// A newer sample replaces the one before once it has so many rows outside its commonest class.
const ENOUGH_ROWS: usize = 400;

/// One model's frozen copy, and rows that came after it.
#[derive(Clone)]
pub struct HeldOut {
    /// Absent if the model learns no labels, and so can stand for itself.
    pub copy: Option<(Encoder, Arc<Model>)>,
    /// The rows of the run that came before.
    pub first_row: u64,
    pub sample: Arc<RowSample>,
}

/// The same for the models behind one encoder, while rows are coming.
struct Period {
    /// By model. One that did not fit in memory is absent.
    copies: Option<(Encoder, Vec<Option<Arc<Model>>>)>,
    first_row: u64,
    sample: RowSample,
}

/// The last two periods of the models behind one encoder. No checkpoint holds them.
pub struct Holdouts {
    encoder: usize,
    pub models: Vec<usize>,
    rows: u64,
    earlier: Option<Period>,
    latest: Option<Period>,
}

impl Holdouts {
    /// One for each encoder. A resumed run begins with the copies in its checkpoint.
    pub fn of_run(state: &Checkpoint) -> Vec<Self> {
        let of_encoder = |encoder: usize| {
            let models = (0..state.models.len()).filter(|&at| state.models[at].encoder == encoder);
            let rows = state.results.rows();
            let mut own =
                Self { encoder, models: models.collect(), rows, earlier: None, latest: None };
            let classes = state.ordered.classes.labels().len();
            match &state.ordered.encoders[encoder].snapshots {
                Some(snapshots) => {
                    let copies = own.models.iter().map(|&at| state.models[at].snapshot.clone());
                    if let Some(copies) = snapshots.encoder.clone().zip(Some(copies.collect())) {
                        own.begin(Some(copies), classes);
                    }
                }
                // A checkpoint of format 1 has no copies, though its models learn.
                None if state.setup.samples_frozen() => {}
                None => own.begin(None, classes),
            }
            own
        };
        (0..state.ordered.encoders.len()).map(of_encoder).collect()
    }

    fn begin(&mut self, copies: Option<(Encoder, Vec<Option<Arc<Model>>>)>, classes: usize) {
        self.earlier = self.take_better();
        let sample = RowSample::new(classes, self.earlier.as_ref().map(|period| &period.sample));
        self.latest = Some(Period { copies, first_row: self.rows, sample });
    }

    /// Takes the rows of a block, and the copies that each model `held` during it.
    pub fn add(
        &mut self,
        prepared: &PreparedBlock,
        held: impl Fn(usize) -> Vec<Option<Arc<Model>>>,
    ) {
        let mut by_model = Vec::from_iter(self.models.iter().map(|&model| held(model).into_iter()));
        let mut start = 0;
        for (record, encoder) in &prepared.by_encoder[self.encoder].frozen.held {
            self.sample(prepared, std::mem::replace(&mut start, *record)..*record);
            let copies = by_model.iter_mut().map(|copies| copies.next().flatten()).collect();
            let span = prepared.spans.iter().rfind(|span| span.records.start <= *record);
            self.begin(Some((encoder.clone(), copies)), span.map_or(0, |span| span.classes.len()));
        }
        self.sample(prepared, start..prepared.block.len());
        if self.is_latest_enough() {
            self.earlier = None;
        }
    }

    fn sample(&mut self, prepared: &PreparedBlock, records: Range<usize>) {
        let PreparedBlock { block, labels, rows, .. } = prepared;
        let good = positions(rows, &records);
        let numbers = self.rows..self.rows + good.len() as u64;
        self.rows = numbers.end;
        let Some(Period { sample, .. }) = &mut self.latest else { return };
        let targets = &labels.targets[good.clone()];
        let weights = &labels.weights[good.clone()];
        with_records!(block, records => sample.add(numbers, records, &rows[good], targets, weights));
    }

    fn is_latest_enough(&self) -> bool {
        let rows = |period: &Option<Period>| period.as_ref().map(|own| own.sample.telling_rows());
        rows(&self.latest) >= rows(&self.earlier).min(Some(ENOUGH_ROWS))
    }

    /// The period that says more of the final models.
    fn take_better(&mut self) -> Option<Period> {
        if self.is_latest_enough() { self.latest.take() } else { self.earlier.take() }
    }

    /// What there is for each model, by its position in the run.
    pub fn finish(mut self) -> Vec<(usize, HeldOut)> {
        let Some(Period { copies, first_row, sample }) = self.take_better() else {
            return Vec::new();
        };
        let sample = Arc::new(sample);
        let of_model = |(at, &model): (usize, &usize)| {
            let copy = match &copies {
                Some((encoder, models)) => Some((encoder.clone(), models[at].clone()?)),
                None => None,
            };
            Some((model, HeldOut { copy, first_row, sample: sample.clone() }))
        };
        self.models.iter().enumerate().filter_map(of_model).collect()
    }
}
