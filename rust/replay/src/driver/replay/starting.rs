//! Making a pipeline ready for a log, or refusing it.

use onepass_core::data::records::Records;
use onepass_core::learn::learner::Output;
use onepass_core::model::Model;
use onepass_core::model::pipeline::Pipeline;
use onepass_core::{Error, Result};

use super::Replay;
use super::state::Candidate;
use crate::driver::coverage::Coverage;
use crate::driver::options::{Options, TaskChoice};

impl Replay {
    /// Starts `pipeline` if it is new, without the columns that are filled in `later`. The user
    /// has `asked` for a task, or left it open.
    pub(super) fn candidate(
        &self,
        name: String,
        mut pipeline: Pipeline,
        asked: Option<TaskChoice>,
        later: &[String],
    ) -> Result<Candidate> {
        // A detector is judged by two classes, and never sees them.
        let is_judged = pipeline.model.is_detector() && self.setup.is_binary();
        if pipeline.model.task() != self.task() && !is_judged {
            let model = &pipeline.model.spec().name;
            let task = format!("{:?}", self.task()).to_lowercase();
            return Err(Error::Parameter(format!("{model} is not a model for {task}")));
        }
        let (encoder, model) = pipeline.parts()?;
        if let Some(task @ (TaskChoice::Binary | TaskChoice::Multiclass)) = asked {
            model.set_binary(task == TaskChoice::Binary);
        }
        self.correct_for_negatives(model)?;
        if model.log_options.negative_rate.is_none() || model.positive.is_none() {
            model.positive = self.setup.classes.given_positive().cloned();
        }
        let is_new = !encoder.is_started();
        if is_new {
            encoder.check_header(self.sample.fields())?;
        }
        if model.is_frozen() {
            self.check_fixed(model, &Coverage::new(encoder))?;
        }
        let later = if is_new { later } else { &[] };
        // A model that goes on may be told to ignore a column that its logs have gained.
        let ignored = self.setup.options.ignored.iter().filter(|_| !is_new);
        self.setup
            .withheld()
            .chain(later)
            .chain(ignored)
            .for_each(|column| encoder.exclude(column));
        self.setup.options.label.iter().for_each(|label| encoder.set_label(label));
        let Options { label, log, .. } = &self.setup.options;
        label
            .iter()
            .chain(&log.label_time)
            .chain(later)
            .try_for_each(|late| encoder.check_unread(late))?;
        if !pipeline.is_started() {
            pipeline.start(&self.sample)?;
        }
        if let Some(coverage) = log.interval
            && pipeline.model.keep_intervals(coverage)?
        {
            pipeline.waiting.notes = Default::default();
        }
        Ok(Candidate { name, pipeline, is_new })
    }

    /// A model corrects its odds for one share of one class, from its first row on.
    fn correct_for_negatives(&self, model: &mut Model) -> Result<()> {
        let refuse = |cause: String| Err(Error::Parameter(cause));
        let own = model.log_options.negative_rate;
        let rate = if model.is_frozen() { own } else { self.setup.options.log.negative_rate };
        if own != rate && model.shape().is_some() {
            return refuse(format!(
                "the model has learned with negative_rate={}, which cannot be changed; give the \
                 negative rows a --weight that makes up the difference",
                own.unwrap_or(1.0)
            ));
        }
        if rate.is_none() {
            return Ok(());
        }
        if !model.settings().offers(Output::Probability) {
            let name = &model.spec().name;
            return refuse(format!("{name} gives no probabilities for negative_rate to correct"));
        }
        let positive = self.setup.classes.given_positive();
        if own.is_some() && positive.is_some() && positive != model.positive_class() {
            return refuse("a model with a negative_rate cannot change its positive class".into());
        }
        model.log_options.negative_rate = rate;
        model.set_binary(true);
        Ok(())
    }

    /// A fixed model is judged with all its `columns`, and on one target.
    fn check_fixed(&self, model: &Model, columns: &Coverage) -> Result<()> {
        columns.require_some(self.sample.fields())?;
        if let Some(name) = self.setup.withheld().find(|name| columns.includes(name)) {
            let cause =
                format!("the model has learned from {name:?}, so that is no label or weight");
            return Err(Error::Parameter(cause));
        }
        if model.shape().is_some_and(|shape| shape.targets > 1) {
            return Err(Error::Unsupported("a model of several targets has no report".into()));
        }
        Ok(())
    }
}
