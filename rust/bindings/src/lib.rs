//! The Python extension module: buffers in, errors out.

mod arrays;
mod bandit;
mod batch;
mod dicts;
mod drift;
mod ensemble;
mod errors;
mod event;
mod live;
mod merge;
mod model;
mod oco;
mod outputs;
mod pipeline;
mod policies;
mod rank;
mod record_event;
mod record_stream;
mod replay;
mod shards;
mod shared;
mod sources;
mod values;
mod workers;

use onepass_core::base::{parallel, simd};
use pyo3::prelude::*;

/// The most threads that one call uses.
#[pyfunction]
fn get_threads() -> usize {
    parallel::threads()
}

/// Sets the most threads that one call uses. 0 restores the default: `ONEPASS_THREADS`, or else
/// one per core. Results do not depend on it.
#[pyfunction]
fn set_threads(count: usize) {
    parallel::set_threads(count);
}

/// The vector instructions in use.
#[pyfunction]
fn simd_level() -> &'static str {
    simd::level_name()
}

#[pymodule(gil_used = true)]
fn _core(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<model::Core>()?;
    module.add_class::<bandit::BanditCore>()?;
    module.add_class::<event::Events>()?;
    module.add_class::<record_event::RecordEvents>()?;
    module.add_class::<rank::Catalogue>()?;
    module.add_class::<live::LiveCore>()?;
    module.add_class::<drift::Detector>()?;
    module.add_class::<oco::Player>()?;
    module.add_function(wrap_pyfunction!(get_threads, module)?)?;
    module.add_function(wrap_pyfunction!(set_threads, module)?)?;
    module.add_function(wrap_pyfunction!(simd_level, module)?)?;
    policies::register(module)?;
    replay::register(module)?;
    shards::register(module)?;
    shared::register_fork_hooks(module)
}
