//! What the caller asks of a replay of decisions, and what the leading events settle.

use onepass_core::data::record_list::RecordList;
use onepass_core::data::records::Records;
use onepass_core::encode::SAMPLE_ROWS;
use onepass_core::model::bandit::{Bandit, LogColumns, Span, Workspace, check_probability};
use onepass_core::{Error, Result};
use serde::Deserialize;

use super::actions::ActionSet;
use super::events::{self, Event};
use crate::driver::columns::{require_column, values};
use crate::source::{Source, decisions};

/// What decides the results.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PolicyOptions {
    /// The reward; without `action`, the class that alone earns one.
    pub label: Option<String>,
    /// The action that was taken.
    pub action: Option<String>,
    /// The probability that it had: a column, or one number for all rows.
    pub propensity: Option<String>,
    /// How many events each row stands for.
    pub weight: Option<String>,
    /// So many leading events are learned, and left out of the estimates.
    pub warmup: u64,
    /// Columns to copy beside the predictions.
    pub ids: Vec<String>,
    /// Whether to read files that the bandits have learned before.
    pub relearn: bool,
}

pub(super) enum Propensity {
    Column(String),
    Constant(f64),
    /// The bandit draws its own actions.
    Simulated,
}

impl Propensity {
    pub fn column(&self) -> Option<&String> {
        if let Self::Column(name) = self { Some(name) } else { None }
    }
}

/// The columns that have a role.
pub(super) struct Columns {
    /// Whether the format has events of several records, and names these columns itself.
    pub has_decisions: bool,
    /// In a simulation, the class.
    pub action: String,
    pub reward: Option<String>,
    pub propensity: Propensity,
    pub weight: Option<String>,
    pub requires_weight: bool,
    pub ids: Vec<String>,
    /// Others that the format defines, and that are no features.
    unused: Vec<String>,
}

impl Columns {
    /// `learned` has the columns of a bandit's last log, for options that leave them out.
    pub fn new(
        options: &PolicyOptions,
        learned: &LogColumns,
        source: &Source,
        sample: &RecordList,
    ) -> Result<Self> {
        let refuse = |cause: &str| Err(Error::Parameter(cause.into()));
        let PolicyOptions { label, action, propensity, weight, ids, .. } = options.clone();
        ids.iter().try_for_each(|id| require_column("id", id, sample.fields()))?;
        if source.has_decisions() {
            if label.or(action).or(propensity).or(weight).is_some() {
                return refuse(
                    "this format gives each event's action, cost and probability; leave out \
                     --label, --action, --propensity and --weight",
                );
            }
            let has_ids = ids.is_empty() && !values(sample, Some(decisions::ID)).is_empty();
            return Ok(Self {
                has_decisions: true,
                action: decisions::ACTION.into(),
                reward: Some(decisions::REWARD.into()),
                propensity: Propensity::Column(decisions::PROPENSITY.into()),
                weight: Some(decisions::WEIGHT.into()),
                requires_weight: false,
                ids: if has_ids { vec![decisions::ID.into()] } else { ids },
                unused: Vec::new(),
            });
        }

        let roles = source.roles()?;
        let label = label.or(roles.label.map(str::to_owned)).or(learned.label.clone());
        // Another label, by itself, asks for a simulation.
        let is_logged = action.is_some() || propensity.is_some() || label == learned.label;
        let action = action.or(learned.action.clone().filter(|_| is_logged));
        let propensity = propensity.or(learned.propensity.clone().filter(|_| is_logged));
        let Some(label) = label else {
            return refuse("name the column of rewards, or of classes, with --label");
        };
        require_column("label", &label, sample.fields())?;
        let (action, reward, propensity) = match (action, propensity) {
            (None, None) => (label, None, Propensity::Simulated),
            (Some(action), Some(propensity)) => {
                require_column("action", &action, sample.fields())?;
                (action, Some(label), Self::propensity(propensity, sample)?)
            }
            (None, Some(_)) => return refuse("name the column of actions with --action"),
            (Some(_), None) => {
                return refuse(
                    "an estimate needs the probability with which each action was taken; give its \
                     column with --propensity, or a number such as 0.25 if it was always the same",
                );
            }
        };
        weight.iter().try_for_each(|name| require_column("weight", name, sample.fields()))?;
        let columns = Self {
            has_decisions: false,
            action,
            reward,
            propensity,
            requires_weight: weight.is_some(),
            weight: weight.or(roles.weight.map(str::to_owned)),
            ids,
            unused: [roles.tag, roles.initial, roles.group]
                .into_iter()
                .flatten()
                .map(str::to_owned)
                .collect(),
        };
        let named: Vec<_> = columns.with_roles().collect();
        if let Some(at) = (1..named.len()).find(|&at| named[..at].contains(&named[at])) {
            return refuse(&format!("column {:?} is given two roles; name another", named[at]));
        }
        Ok(columns)
    }

    fn propensity(given: String, sample: &RecordList) -> Result<Propensity> {
        match given.parse() {
            // A whole number is the position of a column.
            Ok(number) if given.contains(['.', 'e']) && sample.find_field(&given).is_none() => {
                check_probability(number).map(|()| Propensity::Constant(number))
            }
            _ => require_column("propensity", &given, sample.fields())
                .map(|()| Propensity::Column(given)),
        }
    }

    pub fn is_simulated(&self) -> bool {
        matches!(self.propensity, Propensity::Simulated)
    }

    pub fn with_roles(&self) -> impl Iterator<Item = &String> {
        let others = [self.reward.as_ref(), self.propensity.column(), self.weight.as_ref()];
        others.into_iter().flatten().chain([&self.action])
    }

    pub fn all(&self) -> impl Iterator<Item = &String> {
        self.with_roles().chain(&self.ids)
    }

    /// The columns as a bandit remembers them. A constant propensity is of this log alone.
    pub fn remembered(&self) -> LogColumns {
        let action = Some(self.action.clone());
        match &self.propensity {
            _ if self.has_decisions => LogColumns::default(),
            Propensity::Simulated => LogColumns { label: action, ..LogColumns::default() },
            own => {
                LogColumns { label: self.reward.clone(), action, propensity: own.column().cloned() }
            }
        }
    }
}

/// The leading events, taken apart.
pub(super) struct Sample {
    contexts: RecordList,
    actions: RecordList,
    /// How many of those actions the first event has.
    first_actions: usize,
}

impl Sample {
    /// Also lets `set` see the actions of the leading records.
    pub fn new(records: &RecordList, columns: &Columns, set: &mut ActionSet) -> Result<Self> {
        let (mut bad, mut found) = (Vec::new(), Vec::<Event>::new());
        events::read(records, columns, &mut bad, &mut found);
        events::resolve(records, columns, set, &mut bad, &mut found)?;
        let (mut contexts, mut actions) = (RecordList::default(), RecordList::default());
        let leading = || found.iter().take(SAMPLE_ROWS);
        contexts.extend_from(records, leading().map(|event| event.context), usize::MAX);
        actions.extend_from(&*set.snapshot(), 0..set.len(), usize::MAX);
        let own = || leading().filter(|event| event.has_own_actions);
        let listed = own().flat_map(|event| event.actions.clone()).take(SAMPLE_ROWS);
        actions.extend_from(records, listed, usize::MAX);
        let first_actions = own().next().map_or(set.len(), |event| event.actions.len());
        Ok(Self { first_actions: first_actions.min(actions.len()), contexts, actions })
    }

    /// Types the columns of a new bandit, and refuses a policy that does not know the log's.
    pub fn prepare(&self, bandit: &mut Bandit, columns: &Columns) -> Result<()> {
        if !columns.has_decisions {
            columns.with_roles().chain(&columns.unused).for_each(|name| bandit.exclude(name));
        }
        if self.actions.is_empty() || self.contexts.is_empty() {
            return Ok(());
        }
        let [encoder, _] = bandit.encoders();
        if let Some(header) = self.contexts.header().filter(|_| bandit.rows_learned() == 0) {
            encoder.check_header(&[header, self.actions.fields()].concat())?;
        }
        if bandit.is_frozen() {
            self.contexts.header().map_or(Ok(()), |header| encoder.check_table(header))?;
            let actions = Span::new(&self.actions, 0..self.first_actions);
            bandit.probabilities(
                Span::one(&self.contexts, 0),
                actions,
                &mut Workspace::default(),
            )?;
        }
        bandit.start(&self.contexts, &self.actions)
    }
}
