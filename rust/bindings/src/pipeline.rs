//! Pipelines: their parts, and calls on many raw records.

use numpy::{PyArray1, PyUntypedArrayMethods};
use onepass_core::data::dataset::{Dataset, Interrupt, Targets};
use onepass_core::data::rows::{Array, Matrix, Precision, Rows};
use onepass_core::encode::{self, EncoderSettings};
use onepass_core::learn::settings::Call;
use onepass_core::model::pipeline::Pipeline;
use onepass_core::model::{Model, Predictions, append_room};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::arrays::{self, NumPy};
use crate::errors::OrRaise;
use crate::model::{Core, output};
use crate::record_event::alone;
use crate::record_stream::RecordStream;
use crate::shared::HEAVY;
use crate::values;

type Object<'py> = Bound<'py, PyAny>;
/// A feature's name, its columns, whether it is a number, its value and its weights.
type Explained = (String, Vec<String>, bool, f64, Vec<f64>);

/// Stands in for the rows beside targets and weights. Without either it has no end.
fn stand_in(len: Option<usize>) -> Matrix<'static> {
    Matrix::Array(Array { len: len.unwrap_or(1 << 48), strides: [0, 8], ..Array::of(&[0.0f64], 1) })
}

fn length(array: Option<&NumPy>) -> Option<usize> {
    array.and_then(|array| array.shape().first().copied())
}

impl Core {
    fn read_records<T: Send>(
        &self,
        x: &Object,
        work: impl FnOnce(&Pipeline, &mut RecordStream, Interrupt) -> onepass_core::Result<T> + Send,
    ) -> PyResult<T> {
        let mut records = RecordStream::open(x)?;
        self.state.reading(x.py(), records.size(), |state, interrupt| {
            work(state, &mut records, interrupt)
        })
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

    /// Whether the learner's `fit` wants all its rows at once.
    #[getter]
    fn fits_whole(&self, py: Python) -> PyResult<bool> {
        Ok(self.state.read(py)?.model.settings().feeding().takes_whole(Call::Fit))
    }

    /// A copy with the encoder of this one and the learner of `other`, or no encoder without it.
    fn with_learner(&self, py: Python, other: Option<&Self>) -> PyResult<Self> {
        let encoder = self.state.read(py)?.encoder.clone().filter(|_| other.is_some());
        let model =
            other.unwrap_or(self).state.reading(py, HEAVY, |state, _| state.model.try_clone())?;
        Ok(Pipeline { model, encoder }.into())
    }

    /// As `learn`, for raw records.
    fn learn_records<'py>(
        &self,
        call: &str,
        x: &Object<'py>,
        y: Option<NumPy>,
        weights: Option<NumPy>,
        classes: Option<Object>,
    ) -> PyResult<Option<Object<'py>>> {
        let len = length(y.as_ref().or(weights.as_ref()));
        let weights = weights.as_ref().map(|w| arrays::view("sample_weight", w)).transpose()?;
        let declared = classes.map(|labels| values::code_labels(&labels)).transpose()?;
        let (declared, mut coded) = (declared.unwrap_or_default().0, Default::default());
        let targets = self.targets(y.as_ref().map(|y| y.as_any()), &mut coded)?;
        let mut before = (call == "progressive").then(Predictions::default);
        let call = if call == "fit" { Call::Fit } else { Call::PartialFit };
        let (matrix, mut records) = (stand_in(len), RecordStream::open(x)?);
        self.state.writing(x.py(), records.size(), |state, interrupt| {
            let data = (Dataset::new(&matrix, targets, weights, interrupt)?, len.is_some());
            records.run(|stream| state.learn(call, stream, data, &declared, before.as_mut()))
        })?;
        before.map(|predictions| table(x.py(), predictions)).transpose()
    }

    /// Lets the encoder alone learn from the records.
    fn learn_encoder(&self, x: &Object, weights: Option<NumPy>) -> PyResult<()> {
        let len = length(weights.as_ref());
        let weights = weights.as_ref().map(|w| arrays::view("sample_weight", w)).transpose()?;
        let (matrix, mut records) = (stand_in(len), RecordStream::open(x)?);
        self.state.writing(x.py(), records.size(), |state, interrupt| {
            let data = Dataset::new(&matrix, Targets::Absent, weights, interrupt)?;
            let mut encoder = state.encoder()?.clone();
            records
                .run(|all| encoder.learn_stream(all, (&data, len.is_some()), |_, _, _| Ok(())))?;
            state.encoder = Some(encoder);
            Ok(())
        })
    }

    /// The rows for prediction: an array, or a CSR matrix's `(data, indices, indptr, width)`.
    fn encode<'py>(&self, x: &Object<'py>) -> PyResult<Object<'py>> {
        let (mut dense, mut data, mut indices, mut starts) = (vec![], vec![], vec![], vec![0i64]);
        let shape = self.read_records(x, |state, records, interrupt| {
            let append = |rows: Rows| {
                match rows {
                    Rows::Dense64(rows) => dense.extend_from_slice(rows.values),
                    Rows::Sparse32(rows) => {
                        let first = data.len() as i64;
                        starts.extend(rows.starts[1..].iter().map(|&end| first + i64::from(end)));
                        indices.extend(rows.indices.iter().map(|&index| index as i32));
                        data.extend_from_slice(rows.values);
                    }
                    _ => {}
                }
                interrupt()
            };
            records.run(|stream| state.encoder()?.each_block(stream, append))?;
            Ok(state.encoder()?.shape(0))
        })?;
        let py = x.py();
        if shape.precision == Precision::Double {
            return table(py, Predictions { values: dense, columns: shape.width });
        }
        let (data, indices) = (PyArray1::from_vec(py, data), PyArray1::from_vec(py, indices));
        (data, indices, PyArray1::from_vec(py, starts), shape.width).into_bound_py_any(py)
    }

    /// As `predict`, for raw records.
    fn predict_records<'py>(&self, name: &str, x: &Object<'py>) -> PyResult<Object<'py>> {
        let output = output(name)?;
        let predictions = self.read_records(x, |state, records, interrupt| {
            let (model, labels) = (&state.model, state.model.classes().labels());
            let columns = model.columns(output, labels.len())?;
            let values = records.predict(state.encoder()?, interrupt, |rows, out| {
                model.predict_block(output, rows, labels, append_room(out, rows.len() * columns))
            })?;
            Ok(Predictions { values, columns })
        })?;
        table(x.py(), predictions)
    }

    /// As `classify`, for raw records.
    fn classify_records<'py>(&self, x: &Object<'py>) -> PyResult<(Vec<Object<'py>>, Object<'py>)> {
        let (labels, positions) = self.read_records(x, |state, records, interrupt| {
            let positions = records.predict(state.encoder()?, interrupt, |rows, out| {
                state.model.classify_block(rows, append_room(out, rows.len()))
            })?;
            Ok((state.model.classes().labels().to_vec(), positions))
        })?;
        let labels = labels.iter().map(|label| values::label_object(x.py(), label));
        let shape = vec![positions.len(), 1];
        Ok((labels.collect::<PyResult<_>>()?, arrays::shaped(x.py(), positions, shape)?))
    }

    /// The strongest features as JSON. Those without a name are looked for in `records`.
    #[pyo3(signature = (count, records = None))]
    fn top_features(&self, py: Python, count: usize, records: Option<Object>) -> PyResult<String> {
        let mut found = self.state.reading(py, HEAVY, |state, _| state.top_features(count))?;
        if let Some(records) = records {
            self.read_records(&records, |state, records, _| {
                records.run(|stream| state.find_names(&mut found, stream))
            })?;
        }
        values::to_json(&found)
    }

    /// The scores of one record and its features. With `in_score`, their weights add up to those.
    fn explain(&self, x: &Object, in_score: bool) -> PyResult<(Vec<f64>, Vec<Explained>)> {
        let record = alone(x)?.list;
        let found = self.state.read(x.py())?.explain(&record, in_score).or_raise()?;
        let features = found.features.into_iter();
        let plain = features.map(|(f, weights)| (f.name, f.columns, f.is_number, f.value, weights));
        Ok((found.scores, plain.collect()))
    }
}

fn table(py: Python<'_>, Predictions { values, columns }: Predictions) -> PyResult<Object<'_>> {
    let shape = vec![values.len() / columns.max(1), columns];
    arrays::shaped(py, values, shape)
}
