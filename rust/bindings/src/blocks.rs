//! The blocks of a source as Python objects, to see exactly what a reader makes of a log.

use onepass_core::data::records::{Cell, Records};
use onepass_replay::source::{Block, Step};
use onepass_replay::with_records;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyList;

use crate::errors::OrRaise;
use crate::sources;
use crate::values::{from_json, to_json};

/// Each block as `(records, bad rows, position)`, from the position `start` on. A record is its
/// line or row and a list of `(field, value)`.
#[pyfunction]
#[pyo3(signature = (inputs, options, start=None))]
pub fn read_blocks<'py>(
    inputs: &Bound<'py, PyAny>,
    options: &str,
    start: Option<&str>,
) -> PyResult<Bound<'py, PyList>> {
    let py = inputs.py();
    let (mut source, mut block) = (sources::open(inputs, options)?, Block::default());
    let start = start.map(from_json).transpose()?.unwrap_or_default();
    source.resume(&start, &mut || py.check_signals().is_err()).or_raise()?;
    let blocks = PyList::empty(py);
    loop {
        py.check_signals()?;
        match py.detach(|| source.read(&mut block)).or_raise()? {
            Step::End => return Ok(blocks),
            Step::Idle => continue,
            Step::Chunk => block.parse().or_raise()?,
        }
        let mut records = Vec::new();
        for record in 0..block.len() {
            let mut cells = Vec::new();
            with_records!(block, all => all.visit(record, |field, cell| cells.push((field, cell))));
            let named =
                |(field, cell): (usize, _)| Ok((&block.fields()[field], cell_object(py, cell)?));
            let cells: PyResult<Vec<(&String, _)>> = cells.into_iter().map(named).collect();
            records.push((block.place(record).number, cells?));
        }
        let bad_rows: Vec<_> = block.bad_rows().iter().map(ToString::to_string).collect();
        blocks.append((records, bad_rows, to_json(&block.end())?))?;
    }
}

fn cell_object<'py>(py: Python<'py>, cell: Cell) -> PyResult<Bound<'py, PyAny>> {
    match cell {
        Cell::Missing => ().into_bound_py_any(py),
        Cell::Text(text) => String::from_utf8_lossy(text).into_bound_py_any(py),
        Cell::Integer(whole) | Cell::Time(whole) => whole.into_bound_py_any(py),
        Cell::Number(number) => number.into_bound_py_any(py),
        Cell::Bool(flag) => flag.into_bound_py_any(py),
        Cell::Feature { name, value } => {
            (String::from_utf8_lossy(name), value).into_bound_py_any(py)
        }
    }
}
