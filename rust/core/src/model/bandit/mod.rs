//! A contextual bandit: it predicts the reward of each action, explores, and learns from one.
//!
//! Contexts and actions have an encoder each, so a context is read once whatever the number of
//! actions, and the two may have columns of the same name.

mod choose;
mod cross;
mod explore;
mod learn;
mod magnitudes;
mod places;
mod settings;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::{LearnedFiles, Model};
use crate::base::store::Stored;
use crate::data::records::Records;
pub use crate::data::span::Span;
use crate::encode::{ColumnSummary, Encoder, EncoderSettings, Kind, Numeric};
use crate::learn::settings::Layout;
use crate::{Error, Result};
pub use choose::{Choice, MAX_ACTIONS, Workspace};
use cross::Crossing;
use explore::RewardScale;
pub use learn::{Feedback, check_probability};
use magnitudes::Magnitudes;
use places::Places;
pub use settings::{BanditSettings, Explorer};

/// The column of an action that is given as a bare value, unless a log has named another.
pub const ACTION_COLUMN: &str = "action";
/// Features on their way to dense rows fill no table, so they may as well not collide.
const UNTABLED_BITS: u32 = 30;

/// How many choices have been drawn. Choosing changes nothing else, so it needs no exclusive lock.
#[derive(Default, Serialize, Deserialize)]
struct Draws(AtomicU64);

impl Clone for Draws {
    fn clone(&self) -> Self {
        Self(self.0.load(Relaxed).into())
    }
}

/// The columns of the log that a bandit last learned from.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct LogColumns {
    pub label: Option<String>,
    pub action: Option<String>,
    pub propensity: Option<String>,
}

/// Chooses among actions in a context, and learns from their rewards.
#[derive(Clone, Serialize, Deserialize)]
pub struct Bandit {
    settings: BanditSettings,
    seed: u64,
    draws: Draws,
    contexts: Encoder,
    actions: Encoder,
    action_column: String,
    /// Absent until the first reward.
    crossing: Option<Crossing>,
    /// Those of contexts and of actions, if there are ready-made features to scale.
    magnitudes: Option<[Magnitudes; 2]>,
    /// Absent if the learner takes sparse rows.
    places: Option<Places>,
    model: Model,
    scale: RewardScale,
    /// The columns of the log that it last learned from.
    pub log_columns: LogColumns,
    /// The log files that it has learned.
    pub files: LearnedFiles,
}

impl Stored for Bandit {
    const SIGNATURE: [u8; 8] = *b"\x89OPBANDT";
    const NOUN: &'static str = "bandit";
}

fn is_dense(layout: Layout) -> bool {
    matches!(layout, Layout::OneHot | Layout::Unscaled | Layout::Coded)
}

/// An encoder of sparse rows, on their way to a learner that wants `layout`.
fn encoder(given: &EncoderSettings, layout: Layout, id_column: Option<&str>) -> Result<Encoder> {
    let mut settings = EncoderSettings { max_names: 0, ..given.clone() };
    let is_typed = |name: &&str| given.overrides().any(|(_, typed, _)| typed == *name);
    settings.categorical.extend(id_column.filter(|name| !is_typed(name)).map(str::to_owned));
    if !is_dense(layout) {
        return Encoder::new(settings, layout);
    }
    settings.bits = UNTABLED_BITS;
    if settings.numeric == Numeric::Auto {
        settings.numeric = Numeric::Standardize;
    }
    Encoder::new(settings, Layout::Hashed)
}

impl Bandit {
    /// A bandit that has seen nothing. `seed` stands in for a `random_state` of `None`.
    pub fn new(settings: BanditSettings, seed: u64) -> Result<Self> {
        let seed = settings.random_state.unwrap_or(seed);
        let model = Model::new(settings.checked_learner()?, seed)?;
        let layout = model.settings().layout();
        Ok(Self {
            // Apart from the learner's own streams.
            seed: !seed,
            draws: Draws::default(),
            contexts: encoder(&settings.encoder, layout, None)?,
            actions: encoder(&settings.encoder, layout, Some(ACTION_COLUMN))?,
            action_column: ACTION_COLUMN.into(),
            crossing: None,
            magnitudes: None,
            places: is_dense(layout).then(|| Places::new(settings.encoder.width)),
            model,
            scale: RewardScale::default(),
            log_columns: LogColumns::default(),
            files: LearnedFiles::default(),
            settings,
        })
    }

    /// Its parameters.
    pub fn settings(&self) -> &BanditSettings {
        &self.settings
    }

    /// What predicts the reward.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// The encoder of contexts, and that of actions.
    pub fn encoders(&self) -> [&Encoder; 2] {
        [&self.contexts, &self.actions]
    }

    /// The columns that have given features: those of the contexts, and those of the actions.
    pub fn columns(&self) -> [Vec<ColumnSummary>; 2] {
        self.encoders().map(|encoder| {
            let learned: FxHashSet<_> = encoder.learned_columns().collect();
            let mut columns = encoder.columns();
            columns.retain(|own| own.kind == Kind::Features || learned.contains(&*own.name));
            columns
        })
    }

    /// An action that is a bare value stands for the record with that value in this column.
    pub fn action_column(&self) -> &str {
        &self.action_column
    }

    /// Prepares for a log whose actions are named in `column`. Returns what to call that column in
    /// their records: a bandit that has only met bare values knows it by another name.
    pub fn name_actions(&mut self, column: &str) -> Result<String> {
        if !self.actions.is_started() {
            let layout = self.model.settings().layout();
            self.actions = encoder(&self.settings.encoder, layout, Some(column))?;
            self.action_column = column.into();
        }
        let knows = |name: &str| self.actions.learned_columns().any(|own| own == name);
        let is_bare = !knows(column) && knows(&self.action_column);
        Ok(if is_bare { self.action_column.clone() } else { column.into() })
    }

    /// Keeps a column of a log out of the context from now on.
    pub fn exclude(&mut self, column: &str) {
        self.contexts.exclude(column);
    }

    /// Types the columns by samples of contexts and of actions, unless that is done.
    pub fn start(&mut self, contexts: &impl Records, actions: &impl Records) -> Result<()> {
        self.contexts.start(contexts).and_then(|()| self.actions.start(actions))
    }

    /// How many rewards it has learned from.
    pub fn rows_learned(&self) -> u64 {
        self.model.rows_learned()
    }

    /// Whether it can only choose.
    pub fn is_frozen(&self) -> bool {
        self.model.is_frozen()
    }

    /// The memory that its state takes.
    pub fn bytes(&self) -> usize {
        self.model.bytes() + self.magnitudes.iter().flatten().map(Magnitudes::bytes).sum::<usize>()
    }

    /// Adopts changed parameters, keeping what was learned.
    pub fn retune(&mut self, settings: BanditSettings) -> Result<()> {
        if settings.encoder != self.settings.encoder {
            return Err(Error::Parameter(
                "the encoder's parameters cannot change once it has learned; restore them, or \
                 start again with a clone"
                    .into(),
            ));
        }
        self.model.retune(settings.checked_learner()?)?;
        self.seed = settings.random_state.map_or(self.seed, |seed| !seed);
        self.settings = settings;
        Ok(())
    }

    /// A policy: a copy that learns nothing more, and goes on exploring as much as it does now.
    pub fn freeze(&self) -> Result<Self> {
        Ok(Self {
            model: self.model.freeze()?,
            settings: self.settings.clone(),
            draws: self.draws.clone(),
            contexts: self.contexts.frozen(),
            actions: self.actions.frozen(),
            action_column: self.action_column.clone(),
            magnitudes: self.magnitudes.clone(),
            places: self.places.clone(),
            scale: self.scale.clone(),
            log_columns: self.log_columns.clone(),
            files: self.files.clone(),
            ..*self
        })
    }

    /// A copy, unless it does not fit in memory.
    pub fn try_clone(&self) -> Result<Self> {
        self.model.require_copy().map(|()| self.clone())
    }
}
