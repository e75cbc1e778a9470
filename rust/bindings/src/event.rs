//! One event at a time. These calls keep the GIL and allocate as little as they can.

use numpy::{PyUntypedArray, PyUntypedArrayMethods};
use onepass_core::data::rows::{Array, Block, Matrix, Row, Rows};
use onepass_core::learn::learner::Output;
use onepass_core::learn::settings::Task;
use onepass_core::model::{Model, Target};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyList};

use crate::arrays::{self, MatrixArgument};
use crate::errors::OrRaise;
use crate::model::{Core, output};
use crate::shared::UnderGil;
use crate::values;

/// Hands `work` the event `x` as a matrix of one row.
#[inline]
fn with_matrix<T>(
    core: &Core,
    x: &Bound<PyAny>,
    work: impl FnOnce(&Matrix) -> PyResult<T>,
) -> PyResult<T> {
    if let Ok(array) = x.cast_exact::<PyUntypedArray>()
        && array.ndim() == 1
        && let Some(column) = arrays::try_view(array)
    {
        let strides = [column.strides[1], column.strides[0]];
        return work(&Matrix::Array(Array { len: 1, width: column.len, strides, ..column }));
    }
    if let Ok(list) = x.cast::<PyList>()
        && let Ok(numbers) = list.iter().map(|item| item.extract()).collect::<PyResult<Vec<f64>>>()
    {
        return work(&Matrix::Array(Array::of(&numbers, numbers.len())));
    }
    let known: Option<Vec<String>> = core.state.read(x.py())?.model.feature_names.clone();
    let converted = x.py().import("onepass.inputs.arrays")?.call_method1("one_row", (x, known))?;
    work(&converted.extract::<MatrixArgument>()?.matrix()?)
}

/// The only row of `matrix`, checked for a started model.
#[inline]
fn checked<'a>(model: &Model, matrix: &Matrix<'a>, scratch: &'a mut Block) -> PyResult<Rows<'a>> {
    model.check_width(matrix.width()).or_raise()?;
    let rows = matrix.block(0..1, scratch).or_raise()?;
    model.learner().map_or(Ok(()), |learner| learner.check_rows(rows, 0)).or_raise()?;
    Ok(rows)
}

fn started_copy(model: &Model, matrix: &Matrix, targets: usize) -> PyResult<Model> {
    let mut copy = model.clone();
    let plain = copy.plain_shape(matrix.width(), matrix.precision());
    copy.start(onepass_core::learn::settings::Shape { targets, ..plain }).or_raise()?;
    Ok(copy)
}

/// Hands `work` the target `y` of one event.
#[inline]
pub fn with_target<T>(
    task: Task,
    y: Option<&Bound<PyAny>>,
    work: impl FnOnce(Target) -> PyResult<T>,
) -> PyResult<T> {
    match (task, y) {
        (Task::Unsupervised, _) => work(Target::Values(&[])),
        (_, None) => Err(pyo3::exceptions::PyValueError::new_err("y is None; give the target")),
        (Task::Classification, Some(y)) => work(Target::Class(&values::label(y, 0)?)),
        (Task::Regression, Some(y)) => match y.extract::<f64>() {
            Ok(value) => work(Target::Values(&[value])),
            Err(_) => work(Target::Values(&y.extract::<Vec<f64>>().map_err(|_| {
                pyo3::exceptions::PyValueError::new_err(format!("y must be a number; got {y:?}"))
            })?)),
        },
    }
}

/// The class, value or values for one checked row.
#[inline]
pub fn prediction<'py>(py: Python<'py>, model: &Model, row: Row) -> PyResult<Bound<'py, PyAny>> {
    match model.task() {
        Task::Classification => values::label_object(py, model.classify_one(row).or_raise()?),
        Task::Regression => numbers(py, model, Output::Value, row),
        Task::Unsupervised => {
            let group =
                model.predict_one(Output::Value, row, |value| value[0] as i64).or_raise()?;
            group.into_bound_py_any(py)
        }
    }
}

/// An output for one checked row: a float if it has one column, otherwise an array.
#[inline]
pub fn numbers<'py>(
    py: Python<'py>,
    model: &Model,
    output: Output,
    row: Row,
) -> PyResult<Bound<'py, PyAny>> {
    let object = |values: &[f64]| match values {
        &[value] if output != Output::Transform => PyFloat::new(py, value).into_any(),
        _ => numpy::PyArray1::from_slice(py, values).into_any(),
    };
    model.predict_one(output, row, object).or_raise()
}

/// The probability of each class for one checked row.
#[inline]
pub fn probabilities<'py>(py: Python<'py>, model: &Model, row: Row) -> PyResult<Bound<'py, PyAny>> {
    let dict = PyDict::new(py);
    let fill = |raw: &[f64]| {
        model.each_probability(raw, |label, p| dict.set_item(values::label_object(py, label)?, p))
    };
    model.predict_one(Output::Probability, row, fill).or_raise()??;
    Ok(dict.into_any())
}

impl Core {
    #[inline]
    fn learn_one(&self, x: &Bound<PyAny>, y: Option<&Bound<PyAny>>, weight: f64) -> PyResult<()> {
        with_matrix(self, x, |matrix| {
            with_target(self.task, y, |target| {
                let model = &mut self.state.write(x.py())?.model;
                let learn = |model: &mut Model| {
                    let mut scratch = Block::default();
                    let rows = checked(model, matrix, &mut scratch)?;
                    model.learn_one(rows.row(0), target, weight).or_raise()
                };
                if model.shape().is_some() {
                    return learn(model);
                }
                let mut first = started_copy(model, matrix, target.columns())?;
                learn(&mut first).map(|()| *model = first)
            })
        })
    }

    /// Scores one event. A model that has seen nothing answers through a blank copy.
    #[inline]
    fn score<'py>(
        &self,
        x: &Bound<'py, PyAny>,
        answer: impl FnOnce(Python<'py>, &Model, Row) -> PyResult<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        with_matrix(self, x, |matrix| {
            let (state, mut scratch) = (self.state.read(x.py())?, Block::default());
            let (mut model, mut blank) = (&state.model, None);
            if model.shape().is_none() {
                let targets = usize::from(model.task() != Task::Unsupervised);
                model = blank.insert(started_copy(model, matrix, targets)?);
            }
            answer(x.py(), model, checked(model, matrix, &mut scratch)?.row(0))
        })
    }
}

#[pymethods]
impl Core {
    #[pyo3(signature = (x, /))]
    fn predict_one<'py>(&self, x: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        self.score(x, prediction)
    }

    #[pyo3(signature = (x, /))]
    fn predict_proba_one<'py>(&self, x: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        self.score(x, probabilities)
    }

    /// The output called `name` of a learner that has no classes.
    #[pyo3(signature = (name, x, /))]
    fn output_one<'py>(&self, name: &str, x: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let output = output(name)?;
        self.score(x, |py, model, row| numbers(py, model, output, row))
    }
}

/// The base of every learner. It has `learn_one`, because a Python method would add a third to
/// its time.
#[pyclass(frozen, subclass, module = "onepass._core")]
pub struct Events {
    /// The subclass's core, while that is known to be current.
    core: UnderGil<Py<Core>>,
}

impl Events {
    pub fn blank() -> Self {
        Self { core: UnderGil::empty() }
    }

    /// The core, from the subclass's method `asked` unless it is remembered.
    #[inline(always)]
    pub fn core<'py>(this: &Bound<'py, Self>, asked: &str) -> PyResult<Bound<'py, Core>> {
        let (py, remembered) = (this.py(), &this.get().core);
        let Some(known) = remembered.replace(py, None) else {
            return Ok(this.call_method0(asked)?.cast_into()?);
        };
        let core = known.bind(py).clone();
        remembered.replace(py, Some(known));
        Ok(core)
    }
}

#[pymethods]
impl Events {
    #[new]
    #[pyo3(signature = (*_args, **_kwargs))]
    fn new(_args: &Bound<PyAny>, _kwargs: Option<&Bound<PyAny>>) -> Self {
        Self::blank()
    }

    #[pyo3(signature = (core, /))]
    fn _remember(&self, py: Python, core: Option<Py<Core>>) {
        self.core.replace(py, core);
    }

    /// Learn from one row with weight `w`.
    #[pyo3(signature = (x, y = None, w = 1.0))]
    fn learn_one(
        this: &Bound<Self>,
        x: &Bound<PyAny>,
        y: Option<&Bound<PyAny>>,
        w: f64,
    ) -> PyResult<()> {
        Self::core(this, "_learning")?.get().learn_one(x, y, w)
    }
}
