//! Feeding a learner whose labels are late: rows are served, and learned when their labels arrive.

use super::Model;
use super::columns::Columns;
use crate::Result;
use crate::data::batch::Batch;
use crate::data::label::Label;
use crate::data::late_labels::{Action, PendingNotes};
use crate::data::rows::Rows;
use crate::learn::learner::Output;
use crate::learn::settings::Task;

/// Reused from step to step, since scoring and learning often take turns row by row.
#[derive(Default)]
struct Scratch {
    raw: Vec<f64>,
    notes: Vec<f64>,
    slots: Vec<f64>,
}

impl Model {
    /// [`Self::learn_block`] for steps that either score or learn, as their `actions` say.
    /// `served` receives the predictions of those that score.
    pub fn learn_late(
        &mut self,
        batch: Batch,
        actions: &[Action],
        notes: &mut PendingNotes,
        labels: &[Label],
        mut served: &mut [f64],
    ) -> Result<()> {
        self.check_stream()?;
        self.widen(batch.rows.dense_width())?;
        let scored = actions.iter().filter(|action| action.scores()).count();
        let output = self.step_output(served.len() / scored.max(1));
        let columns = self.columns(output, labels.len())?;
        let mut scratch = Scratch::default();
        let mut reordering = None;
        let mut start = 0;
        while let Some(first) = actions.get(start) {
            // A run of labels ends where the notes change in length, or a new class joins.
            let continues = |&step: &usize| match (*first, actions[step]) {
                (Action::Learn(first), Action::Learn(id)) => {
                    notes.count(id) == notes.count(first) && !self.is_new(batch, step, labels)
                }
                (first, action) => first.scores() && action.scores(),
            };
            let end = (start + 1..actions.len()).find(|step| !continues(step));
            let steps = start..end.unwrap_or(actions.len());
            start = steps.end;
            let run = batch.slice(steps.clone());
            if !first.scores() {
                reordering.take_if(|_| self.is_new(run, 0, labels));
                self.learn_arrived(run, &actions[steps], notes, labels, &mut scratch)?;
                continue;
            }

            let out = served.split_off_mut(..steps.len() * columns).unwrap_or_default();
            let width = self.raw_columns(output)?;
            match reordering.get_or_insert_with(|| self.reordering(output, labels, width)) {
                None => self.serve(output, run.rows, out, &mut scratch.notes)?,
                Some(reordering) => {
                    scratch.raw.resize(steps.len() * width, 0.0);
                    self.serve(output, run.rows, &mut scratch.raw, &mut scratch.notes)?;
                    Columns::apply(reordering, &scratch.raw, width, out);
                }
            }
            for (index, action) in actions[steps].iter().enumerate() {
                if let Action::Score(Some(id)) = *action
                    && (!scratch.notes.is_empty() || notes.count(id) > 0)
                {
                    notes.store(id, run.notes_of(index, &scratch.notes))?;
                }
            }
        }
        Ok(())
    }

    /// Whether the label of a `step` is of a class that has not been learned.
    fn is_new(&self, batch: Batch, step: usize, labels: &[Label]) -> bool {
        !labels.is_empty() && self.classes.slot(&labels[batch.targets[step] as usize]).is_none()
    }

    fn serve(
        &self,
        output: Output,
        rows: Rows,
        out: &mut [f64],
        notes: &mut Vec<f64>,
    ) -> Result<()> {
        notes.clear();
        self.serve_raw(output, rows, out, notes)?;
        self.correct_odds(output, out);
        Ok(())
    }

    fn learn_arrived(
        &mut self,
        batch: Batch,
        actions: &[Action],
        pending: &PendingNotes,
        labels: &[Label],
        Scratch { notes, slots, .. }: &mut Scratch,
    ) -> Result<()> {
        slots.clear();
        if self.task() == Task::Classification {
            for &code in batch.targets {
                slots.push(self.add_class(&labels[code as usize])? as f64);
            }
        }
        notes.clear();
        for action in actions {
            if let Action::Learn(id) = *action {
                pending.recall(id, notes);
            }
        }
        let batch =
            Batch { targets: if slots.is_empty() { batch.targets } else { slots }, ..batch };
        self.learn_served_raw(batch, notes)?;
        self.rows_learned += actions.len() as u64;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde::{Deserialize, Serialize};

    use super::*;
    use crate::data::late_labels::{LabelQueue, PendingRows, StepRows, Steps};
    use crate::data::rows::{Dense, Precision};
    use crate::learn::abilities::abilities;
    use crate::learn::learner::Learner;
    use crate::learn::served::Serving;
    use crate::learn::settings::Spec;

    /// Notes how many labels it had learned, once per class, and lists the notes that come back.
    #[derive(Clone, Default, Serialize, Deserialize)]
    struct Diarist {
        classes: usize,
        returned: Vec<Vec<f64>>,
    }

    #[typetag::serde(name = "diarist")]
    impl Learner for Diarist {
        fn columns(&self, _: Output) -> usize {
            self.classes.max(2)
        }

        fn step(&mut self, _: Batch, _: &mut [f64]) -> Result<()> {
            unreachable!()
        }

        fn predict(&self, _: Output, _: Rows, _: &mut [f64]) -> Result<()> {
            unreachable!()
        }

        fn bytes(&self) -> usize {
            0
        }

        fn add_class(&mut self, slot: usize, _: &Label) -> Result<()> {
            self.classes = slot + 1;
            Ok(())
        }

        abilities!(Serving);
    }

    impl Serving for Diarist {
        fn serve(&self, _: Rows, out: &mut [f64], notes: &mut Vec<f64>) -> Result<()> {
            notes.extend(out.iter().map(|_| self.returned.len() as f64));
            Ok(())
        }

        fn learn_served(&mut self, batch: Batch, notes: &[f64]) -> Result<()> {
            let own = |index| batch.notes_of(index, notes).to_vec();
            self.returned.extend((0..batch.rows.len()).map(own));
            Ok(())
        }
    }

    #[test]
    fn a_label_comes_with_the_notes_from_when_its_row_was_served() -> Result<()> {
        let mut model =
            Model::new(Spec { name: "FTRLClassifier".into(), params: <_>::default() }, 0)?;
        let shape = model.plain_shape(1, Precision::Double);
        model.started =
            Some(super::super::Started { shape, learner: Box::new(Diarist::default()) });

        let mut queue = LabelQueue::default();
        let mut steps = Steps::default();
        for (now, (due, class)) in
            [(9., 0.), (2., 0.), (3., 1.), (4., 2.), (9., 1.)].into_iter().enumerate()
        {
            queue.release(now as f64, usize::MAX, &mut steps);
            queue.hold(due, class, 1.0, &mut steps)?;
        }
        queue.release(9.0, usize::MAX, &mut steps);
        let mut rows = StepRows::default();
        let block = Rows::Dense64(Dense { values: &[0.0; 5], width: 1 });
        PendingRows::default().gather(Some(block), &steps, 0.0, &mut rows)?;
        let labels = [0, 1, 2].map(Label::Integer);
        let batch = steps.batch(rows.rows(), 1);
        model.learn_late(batch, &steps.actions, &mut <_>::default(), &labels, &mut [0.0; 15])?;

        let learner = model.learner().and_then(|learner| learner.downcast::<Diarist>()).unwrap();
        let expected = [vec![0.; 2], vec![1.; 2], vec![2.; 2], vec![0.; 2], vec![3.; 3]];
        assert_eq!(learner.returned, expected);
        Ok(())
    }
}
