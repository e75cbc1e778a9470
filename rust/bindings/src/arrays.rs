//! NumPy's memory as the core's arrays, without copying.

use numpy::{
    Element, PyArray1, PyArray2, PyArrayDescrMethods, PyArrayMethods, PyUntypedArray,
    PyUntypedArrayMethods,
};
use onepass_core::data::rows::{Array, Csr, Indices, Matrix, NumberType};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::errors::OrRaise;

pub type NumPy<'py> = Bound<'py, PyUntypedArray>;

#[inline]
fn number_type(array: &NumPy) -> Option<NumberType> {
    let dtype = array.dtype();
    if dtype.is_native_byteorder() == Some(false) {
        return None;
    }
    Some(match (dtype.kind(), dtype.itemsize()) {
        (b'f', 8) => NumberType::F64,
        (b'f', 4) => NumberType::F32,
        (b'b', 1) => NumberType::Bool,
        (b'i', 1) => NumberType::I8,
        (b'i', 2) => NumberType::I16,
        (b'i', 4) => NumberType::I32,
        (b'i', 8) => NumberType::I64,
        (b'u', 1) => NumberType::U8,
        (b'u', 2) => NumberType::U16,
        (b'u', 4) => NumberType::U32,
        (b'u', 8) => NumberType::U64,
        _ => return None,
    })
}

/// A view of a numeric array of one or two dimensions; a vector is one column.
#[inline]
pub fn try_view<'a>(array: &'a NumPy) -> Option<Array<'a>> {
    let number_type = number_type(array)?;
    let size = number_type.size() as isize;
    let (len, width, strides) = match (array.shape(), array.strides()) {
        (&[len], &[stride]) => (len, 1, [stride, size]),
        (&[len, width], &[down, across]) => (len, width, [down, across]),
        _ => return None,
    };
    if len == 0 || width == 0 {
        return Some(Array { bytes: &[], origin: 0, len, width, strides, number_type });
    }
    let reach = [(len as isize - 1) * strides[0], (width as isize - 1) * strides[1]];
    let (low, high) = (reach[0].min(0) + reach[1].min(0), reach[0].max(0) + reach[1].max(0) + size);
    // SAFETY: the span from the lowest element to the highest lies in the array's one buffer,
    // which `array` keeps alive for 'a. As with NumPy's own functions, the caller must not write
    // to it during the call.
    let bytes = unsafe {
        let data = (*array.as_array_ptr()).fields.data.cast::<u8>();
        std::slice::from_raw_parts(data.offset(low), (high - low) as usize)
    };
    Some(Array { bytes, origin: -low as usize, len, width, strides, number_type })
}

/// [`try_view`], for an argument called `name`.
pub fn view<'a>(name: &str, array: &'a NumPy) -> PyResult<Array<'a>> {
    try_view(array).ok_or_else(|| {
        PyValueError::new_err(format!(
            "{name} must be numbers in one or two dimensions; got {} of shape {:?}",
            array.dtype(),
            array.shape()
        ))
    })
}

fn indices<'a>(name: &str, array: &'a NumPy) -> PyResult<Indices<'a>> {
    let view = view(name, array)?;
    let packed = Some(view.bytes).filter(|_| array.is_c_contiguous());
    let indices = packed.and_then(|bytes| match view.number_type {
        NumberType::I32 | NumberType::I64 if bytes.is_empty() => Some(Indices::Narrow(&[])),
        NumberType::I32 => bytemuck::try_cast_slice(bytes).ok().map(Indices::Narrow),
        NumberType::I64 => bytemuck::try_cast_slice(bytes).ok().map(Indices::Wide),
        _ => None,
    });
    indices.ok_or_else(|| {
        PyValueError::new_err(format!(
            "X is not a valid CSR matrix: {name} must be contiguous int32 or int64"
        ))
    })
}

/// The forms in which the Python layer passes `X`.
pub enum MatrixArgument<'py> {
    Array(NumPy<'py>),
    Columns(Vec<NumPy<'py>>),
    /// `(data, indices, indptr, shape)`.
    Csr((NumPy<'py>, NumPy<'py>, NumPy<'py>, [usize; 2])),
}

impl<'py> FromPyObject<'_, 'py> for MatrixArgument<'py> {
    type Error = PyErr;

    fn extract(x: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        if let Ok(array) = x.cast::<PyUntypedArray>() {
            return Ok(Self::Array(array.to_owned()));
        }
        let parts = x.is_instance_of::<PyTuple>();
        if parts { x.extract().map(Self::Csr) } else { x.extract().map(Self::Columns) }
    }
}

impl MatrixArgument<'_> {
    pub fn matrix(&self) -> PyResult<Matrix<'_>> {
        match self {
            Self::Array(array) => view("X", array).map(Matrix::Array),
            Self::Columns(arrays) => {
                let views = arrays.iter().map(|array| view("X", array));
                views.collect::<PyResult<_>>().map(Matrix::Columns)
            }
            Self::Csr((data, columns, starts, shape)) => {
                if data.ndim() != 1 {
                    return Err(PyTypeError::new_err("a CSR matrix's data must be a vector"));
                }
                let (starts, columns) = (indices("indptr", starts)?, indices("indices", columns)?);
                Csr::new(starts, columns, view("X", data)?, *shape).map(Matrix::Csr).or_raise()
            }
        }
    }
}

/// A new `len × columns` array, filled by `fill`. NumPy allocates it, on huge pages if it is large.
pub fn filled<'py, T: Element>(
    py: Python<'py>,
    [len, columns]: [usize; 2],
    fill: impl FnOnce(&mut [T]) -> PyResult<()>,
) -> PyResult<Bound<'py, PyArray2<T>>> {
    let array = PyArray2::zeros(py, [len, columns], false);
    // SAFETY: the array was made just now, so nothing else refers to its memory.
    fill(unsafe { array.as_slice_mut() }?)?;
    Ok(array)
}

/// Hands `values` to NumPy as an array of `shape`.
pub fn shaped<T: Element>(
    py: Python<'_>,
    values: Vec<T>,
    shape: Vec<usize>,
) -> PyResult<Bound<'_, PyAny>> {
    Ok(PyArray1::from_vec(py, values).reshape(shape)?.into_any())
}

/// Hands `values` to NumPy as rows of so many `columns`.
pub fn table<T: Element>(
    py: Python<'_>,
    values: Vec<T>,
    columns: usize,
) -> PyResult<Bound<'_, PyAny>> {
    let shape = vec![values.len() / columns.max(1), columns];
    shaped(py, values, shape)
}
