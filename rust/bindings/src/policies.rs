//! Replaying logged decisions to bandits. Options and results cross as JSON.

mod rule;

use std::path::PathBuf;

use onepass_core::base::store::Stored;
use onepass_core::data::record_list::RecordList;
use onepass_replay::driver::{self, Monitor, PoliciesReplayed};
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::bandit::BanditCore;
use crate::outputs::Outputs;
use crate::replay::{Log, monitored, open};
use crate::shared::detached;
use crate::values::{from_json, to_json};

/// A bandit by name, and the rule that chooses in its place.
type Entrant<'py> = (String, Bound<'py, BanditCore>, Option<Py<PyAny>>);

/// Copies of the `bandits` after the log, and how they did. `table` has the actions.
#[pyfunction]
fn replay_policies(
    log: Log,
    table: Option<Log>,
    options: &str,
    controls: &str,
    bandits: Vec<Entrant>,
    progress: Option<Py<PyAny>>,
    outputs: &Outputs,
) -> PyResult<(Vec<BanditCore>, String)> {
    let py = log.0.py();
    let (source, table) = (open(&log)?, table.as_ref().map(open).transpose()?);
    let (options, controls) = (from_json(options)?, from_json(controls)?);
    let copy = |(name, core, rule): Entrant| {
        Ok(((name, core.get().state.copying(py, |state| state.try_clone())?), rule))
    };
    let (bandits, rules): (Vec<_>, Vec<_>) =
        bandits.into_iter().map(copy).collect::<PyResult<_>>()?;
    let raised = &Mutex::new(None);
    let work = |monitor: &mut Monitor| {
        let asks = rules.iter().map(|rule| {
            let rule = rule.as_ref()?;
            let ask =
                move |records: &RecordList, field: &str| rule::ask(rule, (records, field), raised);
            Some(Box::new(ask) as _)
        });
        driver::replay_policies(
            source,
            table,
            &options,
            (bandits, asks.collect()),
            &controls,
            monitor,
        )
    };
    let outcome = monitored(py, progress, work);
    let PoliciesReplayed { bandits, results, draft } = raised.lock().take().map_or(outcome, Err)?;
    outputs.add(draft);
    Ok((bandits.into_iter().map(BanditCore::from).collect(), to_json(&results)?))
}

/// Whether files are in one of the formats of logged decisions.
#[pyfunction]
fn has_decisions(log: Log) -> PyResult<bool> {
    let mut source = open(&log)?;
    detached(log.0.py(), |_| source.read(&mut Default::default()).map(|_| source.has_decisions()))
}

#[pymethods]
impl Outputs {
    fn add_bandit(&self, py: Python, path: PathBuf, bandit: &BanditCore) -> PyResult<()> {
        self.add([bandit.state.copying(py, |state| state.draft(&path))?]);
        Ok(())
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(replay_policies, module)?)?;
    module.add_function(wrap_pyfunction!(has_decisions, module)?)
}
