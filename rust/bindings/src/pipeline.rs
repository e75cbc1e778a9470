//! Pipelines: their parts, their rows and their explanations.

use numpy::PyArray1;
use onepass_core::data::rows::{Precision, Rows};
use onepass_core::data::supervision::{Supervision, Targets};
use onepass_core::encode::{self, Encoded, EncoderSettings};
use onepass_core::learn::settings::Call;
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

    /// Whether the learner's `fit` wants all its rows at once.
    #[getter]
    fn fits_whole(&self, py: Python) -> PyResult<bool> {
        Ok(self.state.read(py)?.model.settings().feeding().takes_whole(Call::Fit))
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

    /// Refuses a table whose `header` lacks a column that was learned from.
    fn check_table(&self, py: Python, header: Vec<String>) -> PyResult<()> {
        self.state.read(py)?.encoder().and_then(|encoder| encoder.check_table(&header)).or_raise()
    }

    /// Lets the encoder alone learn from the records.
    fn learn_encoder(&self, x: &Object, weights: Option<NumPy>) -> PyResult<()> {
        let weights = weights.as_ref().map(|w| arrays::view("sample_weight", w)).transpose()?;
        let supervision = Supervision::new(Targets::Absent, weights).or_raise()?;
        self.writing_records(x, |state, records, interrupt, _| {
            state.learn_encoder(records, &supervision, interrupt)
        })
    }

    /// The rows for prediction: an array, or a CSR matrix's `(data, indices, indptr, width)`.
    fn encode<'py>(&self, x: &Object<'py>) -> PyResult<Object<'py>> {
        let (mut dense, mut data, mut indices, mut starts) = (vec![], vec![], vec![], vec![0i64]);
        let shape = self.reading_records(x, |state, records, interrupt| {
            let (mut encoded, mut done) = (Encoded::default(), 0);
            while let Some(block) = records.next()? {
                interrupt()?;
                block.encode_checked(state, done, &mut encoded)?;
                done += block.count();
                match encoded.rows() {
                    Rows::Dense64(rows) => dense.extend_from_slice(rows.values),
                    Rows::Sparse32(rows) => {
                        let first = data.len() as i64;
                        starts.extend(rows.starts[1..].iter().map(|&end| first + i64::from(end)));
                        indices.extend(rows.indices.iter().map(|&index| index as i32));
                        data.extend_from_slice(rows.values);
                    }
                    _ => {}
                }
            }
            Ok(state.encoder()?.shape(0))
        })?;
        let py = x.py();
        if shape.precision == Precision::Double {
            return arrays::table(py, dense, shape.width);
        }
        let (data, indices) = (PyArray1::from_vec(py, data), PyArray1::from_vec(py, indices));
        (data, indices, PyArray1::from_vec(py, starts), shape.width).into_bound_py_any(py)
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
