//! Pipelines: their parts, their rows and their explanations.

use std::iter::repeat_n;

use numpy::PyArray1;
use onepass_core::data::rows::{Precision, Rows};
use onepass_core::data::supervision::Supervision;
use onepass_core::encode::{self, Encoded, EncoderSettings};
use onepass_core::learn::settings::{Call, Layout, Shape};
use onepass_core::learn::standardised::standardise;
use onepass_core::model::Model;
use onepass_core::model::pipeline::{Pipeline, RecordStream};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::arrays::{self, NumPy};
use crate::errors::OrRaise;
use crate::model::Core;
use crate::record_event::{alone, named};
use crate::values;

type Object<'py> = Bound<'py, PyAny>;
/// A feature's name, its columns, whether it is a number, its value and its weights.
type Explained = (String, Vec<String>, bool, f64, Vec<f64>);

/// An encoder's rows, gathered block by block.
#[derive(Default)]
struct AllRows {
    dense: Vec<f64>,
    width: usize,
    /// What a dense row has in a place that came after it.
    blank: f64,
    values: Vec<f32>,
    indices: Vec<i32>,
    ends: Vec<i64>,
}

impl AllRows {
    fn append(&mut self, rows: Rows) {
        match rows {
            Rows::Dense64(rows) => {
                self.pad(rows.width);
                self.dense.extend_from_slice(rows.values);
            }
            Rows::Sparse32(rows) => {
                let first = self.values.len() as i64;
                self.ends.extend(rows.starts[1..].iter().map(|&end| first + i64::from(end)));
                self.indices.extend(rows.indices.iter().map(|&index| index as i32));
                self.values.extend_from_slice(rows.values);
            }
            _ => {}
        }
    }

    /// Dense rows grow at their end as the encoder learns late keys.
    fn pad(&mut self, width: usize) {
        let old = std::mem::replace(&mut self.width, width);
        if 0 < old && old < width {
            let padded = self
                .dense
                .chunks(old)
                .flat_map(|row| row.iter().copied().chain(repeat_n(self.blank, width - old)));
            self.dense = padded.collect();
        }
    }

    fn into_object<'py>(self, py: Python<'py>, shape: &Shape) -> PyResult<Object<'py>> {
        if shape.precision == Precision::Double {
            return arrays::table(py, self.dense, shape.width);
        }
        let values = PyArray1::from_vec(py, self.values);
        let indices = PyArray1::from_vec(py, self.indices);
        let starts = PyArray1::from_iter(py, std::iter::once(0).chain(self.ends));
        (values, indices, starts, shape.width).into_bound_py_any(py)
    }
}

#[pymethods]
impl Core {
    /// A learner behind an encoder, whose parameters are JSON.
    #[staticmethod]
    fn pipeline(encoder: &str, spec: &str, seed: u64) -> PyResult<Self> {
        let model = Model::new(values::spec(spec)?, seed).or_raise()?;
        Pipeline::new(EncoderSettings::from_json(encoder).or_raise()?, model)
            .or_raise()
            .map(Self::from)
    }

    /// The message for a column that is not among `columns`.
    #[staticmethod]
    fn unknown_column(name: &str, columns: Vec<String>) -> String {
        encode::unknown_column(name, &columns)
    }

    /// The encoder's parameters as JSON, or `None` for a bare learner.
    #[getter]
    fn encoder(&self, py: Python) -> PyResult<Option<String>> {
        let state = self.state.read(py)?;
        state.encoder.as_ref().map(|encoder| values::to_json(encoder.settings())).transpose()
    }

    /// What the encoder knows of each column, as JSON.
    #[getter]
    fn encoder_columns(&self, py: Python) -> PyResult<String> {
        values::to_json(&self.state.read(py)?.encoder().or_raise()?.columns())
    }

    /// Whether the learner's `fit` wants all its rows at once, and can have them as an array, which
    /// has no place for the missing values of coded rows.
    #[getter]
    fn fits_whole(&self, py: Python) -> PyResult<bool> {
        let state = self.state.read(py)?;
        let settings = state.model.settings();
        Ok(settings.feeding().takes_whole(Call::Fit) && settings.layout() != Layout::Coded)
    }

    /// A copy with the encoder of this one and the learner of `other`, or no encoder without it.
    fn with_learner(&self, py: Python, other: Option<&Self>) -> PyResult<Self> {
        let encoder = self.state.read(py)?.encoder.clone().filter(|_| other.is_some());
        let model = other.unwrap_or(self).state.copying(py, |state| state.model.try_clone())?;
        Ok(Pipeline::of(model, encoder).into())
    }

    /// [`Self::with_learner`], for the learner that `fit` makes of the z-scores of `y`, unless it
    /// takes `y` as it is.
    fn with_learner_of_scores(
        &self,
        fit: &Object,
        y: NumPy,
        weights: Option<NumPy>,
    ) -> PyResult<Option<Self>> {
        let py = fit.py();
        let y = arrays::view("y", &y)?;
        let weights = weights.as_ref().map(|w| arrays::view("sample_weight", w)).transpose()?;
        let (scores, moments) = standardise(y, weights).or_raise()?;
        if !self.state.read(py)?.scales_targets(&moments).or_raise()? {
            return Ok(None);
        }
        let fitted = fit.call1((arrays::table(py, scores, y.width)?,))?;
        let model =
            fitted.cast::<Self>()?.get().state.copying(py, |state| state.model.try_clone())?;
        let mut pipeline = Pipeline::of(model, self.state.read(py)?.encoder.clone());
        pipeline.restore_targets(moments).or_raise()?;
        Ok(Some(pipeline.into()))
    }

    /// The columns of the table that learning began with, and those of them that were learned from.
    #[getter]
    pub fn header(&self, py: Python) -> PyResult<(Vec<String>, Vec<String>)> {
        let state = self.state.read(py)?;
        let encoder = state.encoder().or_raise()?;
        let all: Vec<_> = encoder.header().map(str::to_owned).collect();
        let read = all.iter().filter(|name| encoder.reads(name)).cloned().collect();
        Ok((all, read))
    }

    /// Refuses bare rows of another `width` than those that were learned from.
    pub fn check_width(&self, py: Python, width: usize) -> PyResult<()> {
        self.state.read(py)?.encoder().and_then(|encoder| encoder.check_width(width)).or_raise()
    }

    /// Refuses a table whose `header` lacks a column that was learned from.
    fn check_table(&self, py: Python, header: Vec<String>) -> PyResult<()> {
        self.state.read(py)?.encoder().and_then(|encoder| encoder.check_table(&header)).or_raise()
    }

    /// The columns that scoring reads from a record, sorted.
    #[getter]
    fn input_columns(&self, py: Python) -> PyResult<Vec<String>> {
        Ok(self.state.read(py)?.encoder().or_raise()?.inputs().into_keys().collect())
    }

    /// Lets the encoder alone learn from the records. If it `returns_rows`, they are as `encode`
    /// gives them, but each is from before its own record was learned.
    fn learn_encoder<'py>(
        &self,
        x: &Object<'py>,
        y: Option<Object>,
        weights: Option<NumPy>,
        returns_rows: bool,
    ) -> PyResult<Option<Object<'py>>> {
        let weights = weights.as_ref().map(|w| arrays::view("sample_weight", w)).transpose()?;
        let mut coded = Default::default();
        let supervision =
            Supervision::new(self.targets(y.as_ref(), &mut coded)?, weights).or_raise()?;
        let blank = self.state.read(x.py())?.encoder().or_raise()?.layout().blank();
        let mut all = returns_rows.then(|| AllRows { blank, ..AllRows::default() });
        self.writing_records(x, |state, records, interrupt, _| {
            let take = |rows: Rows| all.iter_mut().for_each(|all| all.append(rows));
            state.learn_encoder(records, &supervision, interrupt, take)
        })?;
        let shape = self.state.read(x.py())?.encoder().or_raise()?.shape(0);
        all.map(|all| all.into_object(x.py(), &shape)).transpose()
    }

    /// The rows for prediction: an array, or a CSR matrix's `(data, indices, indptr, width)`.
    fn encode<'py>(&self, x: &Object<'py>) -> PyResult<Object<'py>> {
        let mut all = AllRows::default();
        let shape = self.reading_records(x, |state, records, interrupt| {
            let (mut encoded, mut done) = (Encoded::default(), 0);
            while let Some(block) = records.next()? {
                interrupt()?;
                block.encode_checked(state, done, &mut encoded)?;
                done += block.count();
                all.append(encoded.rows());
            }
            Ok(state.encoder()?.shape(0))
        })?;
        all.into_object(x.py(), &shape)
    }

    /// The strongest features as JSON. Those without a name are looked for in `records`.
    #[pyo3(signature = (count, records = None))]
    fn top_features(&self, py: Python, count: usize, records: Option<Object>) -> PyResult<String> {
        let mut found = self.state.copying(py, |state| state.top_features(count))?;
        if let Some(records) = records {
            self.reading_records(&records, |state, records, _| {
                state.find_names(&mut found, records)
            })?;
        }
        values::to_json(&found)
    }

    /// The strongest of the features whose names are remembered, as JSON.
    fn top_named_features(&self, py: Python, count: usize) -> PyResult<String> {
        values::to_json(&self.state.copying(py, |state| state.top_named_features(count))?)
    }

    /// The scores of one record and its features. With `in_score`, their weights add up to those.
    fn explain(&self, x: &Object, in_score: bool) -> PyResult<(Vec<f64>, Vec<Explained>)> {
        let record = alone(&named(self, x)?)?.list;
        let found = self.state.read(x.py())?.explain(&record, in_score).or_raise()?;
        let features = found.features.into_iter();
        let plain = features.map(|(f, weights)| (f.name, f.columns, f.is_number, f.value, weights));
        Ok((found.scores, plain.collect()))
    }
}
