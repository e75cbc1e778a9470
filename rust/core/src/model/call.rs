//! The one call that learns: from a stream of blocks, which succeeds whole or changes nothing.

use std::ops::Range;

use super::Model;
use crate::base::memory;
use crate::data::dataset::{Dataset, Interrupt};
use crate::data::label::Label;
use crate::data::rows::{Block, Matrix, Rows, check_values};
use crate::data::supervision::Supervision;
use crate::learn::abilities::{FusedValidation, Settling, WholeSetFitting};
use crate::learn::learner::{Learner, Output};
use crate::learn::settings::{Call, Shape, Task};
use crate::{Error, Result};

/// State up to this size is copied for rolling back, if that is cheaper than a checking pass.
const ROLLBACK_BYTES: usize = 12 << 20;

/// One row of predictions per row of input.
#[derive(Clone, Debug, Default)]
pub struct Predictions {
    /// `columns` numbers per row.
    pub values: Vec<f64>,
    /// Numbers per row.
    pub columns: usize,
}

impl Predictions {
    /// The predictions of some rows, which are added if they are new.
    fn rows_mut(&mut self, rows: Range<usize>) -> &mut [f64] {
        self.values.resize(self.values.len().max(rows.end * self.columns), 0.0);
        &mut self.values[rows.start * self.columns..rows.end * self.columns]
    }
}

/// All of a call but its rows.
pub struct LearnCall<'a> {
    /// Which method was called.
    pub call: Call,
    /// The targets and weights.
    pub supervision: Supervision<'a>,
    /// Classes to announce before the first row.
    pub declared: &'a [Label],
    /// Receives each row's prediction from before it was learned. A classifier's columns are its
    /// classes at the end of the call.
    pub before: Option<&'a mut Predictions>,
    /// See [`Dataset::given`].
    pub given: &'a [(String, Vec<f64>)],
    /// Asked between blocks. It can leave the rows before it learned.
    pub interrupt: Interrupt<'a>,
    /// Whether the model is a copy that the caller drops after an error.
    pub is_on_copy: bool,
}

/// The rows of a call, a block at a time.
pub trait RowStream {
    /// The shape of the rows, unless there is none to learn from. It is asked first.
    fn shape(&mut self, model: &Model, supervision: &Supervision) -> Result<Option<Shape>>;

    /// Refuses now all that a later block could, and returns true, unless it is cheaper to copy
    /// the `learner` in case of that.
    fn check_ahead(&mut self, learner: &dyn Learner, supervision: &Supervision) -> Result<bool>;

    /// The next block.
    fn next(
        &mut self,
        learner: &dyn Learner,
        supervision: &Supervision,
    ) -> Result<Option<RowBlock<'_>>>;

    /// The number of rows, if it is known ahead.
    fn count(&self) -> Option<usize> {
        None
    }

    /// All the rows, checked, if they can be read in any order.
    fn whole(&mut self, _learner: &dyn Learner) -> Result<Option<&Matrix<'_>>> {
        Ok(None)
    }
}

/// Consecutive rows of a call.
pub struct RowBlock<'a> {
    /// The rows.
    pub rows: Rows<'a>,
    /// Where they were read from, if they are left for the learner to validate.
    pub unchecked: Option<&'a Matrix<'a>>,
}

impl Model {
    /// Learns from all of `rows`, or refuses them and changes nothing.
    pub fn learn(&mut self, rows: &mut dyn RowStream, call: LearnCall) -> Result<()> {
        self.check_thawed()?;
        let shape = rows.shape(self, &call.supervision)?;
        let is_empty = shape.is_none() || rows.count() == Some(0);
        if call.call == Call::Fit && (is_empty || call.supervision.is_weightless()) {
            let noun = if rows.count().is_some() { "row" } else { "record" };
            return Err(Error::Input(format!(
                "fit needs at least one {noun} whose weight is above zero"
            )));
        }
        let Some(shape) = shape else { return self.check_stream() };
        let is_safe = match self.learner() {
            _ if call.is_on_copy => true,
            None => false,
            Some(learner) => {
                self.check_width(shape.width).and(self.check_targets(shape.targets))?;
                call.call == Call::PartialFit && rows.check_ahead(learner, &call.supervision)?
            }
        };
        let backup = (!is_safe).then(|| self.try_clone()).transpose()?;
        let outcome = self.start(shape).and_then(|()| self.learn_started(rows, call, is_safe));
        if let (Err(_), Some(backup)) = (&outcome, backup) {
            *self = backup;
        }
        outcome
    }

    /// With `checks_first`, a bad target or weight is refused before anything has changed.
    fn learn_started(
        &mut self,
        rows: &mut dyn RowStream,
        call: LearnCall,
        checks_first: bool,
    ) -> Result<()> {
        let LearnCall { call, mut supervision, declared, mut before, given, interrupt, .. } = call;
        supervision.are_counts = self.settings().has_log_link();
        let takes_whole = self.settings().feeding().takes_whole(call) && before.is_none();
        let whole = if takes_whole { rows.whole(&*self.started()?.learner)? } else { None };
        if call == Call::PartialFit || whole.is_none() {
            self.check_stream()?;
        }
        let (mut classes, mut found) = (self.classes.clone(), Vec::new());
        if self.task() == Task::Classification {
            declared.iter().try_for_each(|label| classes.insert(label).map(drop))?;
            found = supervision.find_classes(&mut classes)?;
            let all = call == Call::Fit || !declared.is_empty();
            self.check_classes(classes.labels().len(), call, classes.labels(), all)?;
            supervision
                .code_classes(&found, |label| classes.labels().partition_point(|l| l < label));
        }
        if checks_first || whole.is_some() {
            supervision.check()?;
        }
        let labels = classes.labels();
        for label in labels {
            if call == Call::Fit || whole.is_some() || declared.contains(label) {
                self.add_class(label)?;
            }
        }
        if let Some(matrix) = whole {
            supervision.code_classes(&found, |label| self.classes.slot(label).unwrap_or_default());
            let data = Dataset { given, ..Dataset::new(matrix, &supervision, interrupt)? };
            let fitting = self.learner_mut()?.ability_mut::<dyn WholeSetFitting>();
            let cause = || Error::Unsupported("this learner takes rows one at a time".into());
            fitting.ok_or_else(cause)?.learn_whole(call, &data)?;
            self.rows_learned += matrix.len() as u64;
            return Ok(());
        }

        if let Some(before) = &mut before {
            before.columns = self.columns(Output::of_step(self.settings()), labels.len())?;
            let count = rows.count().or(supervision.rows()).unwrap_or(0);
            before.values = memory::filled(0.0, count * before.columns)?;
        }
        let (mut first, mut targets, mut weights) = (0, Vec::new(), Vec::new());
        while let Some(block) = rows.next(&*self.started()?.learner, &supervision)? {
            interrupt()?;
            let range = first..first + block.rows.len();
            let batch = supervision.batch(block.rows, first, &mut targets, &mut weights)?;
            let out = before.as_mut().map(|before| before.rows_mut(range.clone()));
            let check =
                block.unchecked.map(|matrix| || check_after_all(matrix, range.clone(), block.rows));
            self.learn_rows(
                batch,
                labels,
                out.unwrap_or_default(),
                check.as_ref().map(|own| own as _),
            )?;
            first = range.end;
        }
        let settling = self.learner_mut()?.ability_mut::<dyn Settling>();
        settling.filter(|_| call == Call::Fit).map_or(Ok(()), Settling::settle)
    }
}

/// Checks the `rows` of `matrix`, which were read unchecked as `block`.
fn check_after_all(matrix: &Matrix, rows: Range<usize>, block: Rows) -> Result<()> {
    match block {
        Rows::Dense32(block) => check_values("X", block.values, rows.start, Some(block.width)),
        Rows::Dense64(block) => check_values("X", block.values, rows.start, Some(block.width)),
        _ => matrix.block(rows, &mut Block::default()).map(drop),
    }
}

/// The rows of a matrix.
pub struct MatrixRows<'a> {
    matrix: &'a Matrix<'a>,
    block: Block,
    done: usize,
    is_checked: bool,
    /// That of the encoder which made the rows.
    shape: Option<Shape>,
}

impl<'a> MatrixRows<'a> {
    /// Starts at the first row.
    pub fn new(matrix: &'a Matrix<'a>) -> Self {
        Self { matrix, block: Block::default(), done: 0, is_checked: false, shape: None }
    }

    /// The rows of an encoder. They need no check, which would refuse their missing values.
    pub(super) fn encoded(matrix: &'a Matrix<'a>, shape: Shape) -> Self {
        Self { is_checked: true, shape: Some(shape), ..Self::new(matrix) }
    }

    fn check(&mut self, learner: &dyn Learner) -> Result<()> {
        for rows in self.matrix.blocks(0..self.matrix.len()).take_while(|_| !self.is_checked) {
            learner.check_rows(self.matrix.block(rows.clone(), &mut self.block)?, rows.start)?;
        }
        self.is_checked = true;
        Ok(())
    }
}

impl RowStream for MatrixRows<'_> {
    fn shape(&mut self, model: &Model, supervision: &Supervision) -> Result<Option<Shape>> {
        supervision.check_len(self.matrix.len())?;
        let plain = model.plain_shape(self.matrix.width(), self.matrix.precision());
        Ok(Some(Shape { targets: supervision.target_len(), ..self.shape.clone().unwrap_or(plain) }))
    }

    fn check_ahead(&mut self, learner: &dyn Learner, _: &Supervision) -> Result<bool> {
        if learner.bytes() > ROLLBACK_BYTES.min(self.matrix.entries()) {
            self.check(learner)?;
        }
        Ok(self.is_checked)
    }

    fn next(&mut self, learner: &dyn Learner, _: &Supervision) -> Result<Option<RowBlock<'_>>> {
        let matrix = self.matrix;
        let Some(range) = matrix.blocks(self.done..matrix.len()).next() else { return Ok(None) };
        self.done = range.end;
        let fused = learner.ability::<dyn FusedValidation>();
        let unchecked = fused.is_some_and(|learner| learner.validates(matrix, true));
        let rows = matrix.read(range.clone(), &mut self.block, !unchecked)?;
        learner.check_rows(rows, range.start)?;
        Ok(Some(RowBlock { rows, unchecked: unchecked.then_some(matrix) }))
    }

    fn count(&self) -> Option<usize> {
        Some(self.matrix.len())
    }

    fn whole(&mut self, learner: &dyn Learner) -> Result<Option<&Matrix<'_>>> {
        self.check(learner).map(|()| Some(self.matrix))
    }
}
