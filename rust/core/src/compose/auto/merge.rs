//! Joining blends, member by member.

use std::borrow::Cow;

use super::Auto;
use super::recency::Overall;
use crate::learn::abilities::Settling;
use crate::learn::prelude::*;

impl Auto {
    /// This model, or a copy, with nothing left in its backlog.
    pub(super) fn caught_up(&self) -> Result<Cow<'_, Self>> {
        let mut model = Cow::Borrowed(self);
        if !self.backlog.chunks.is_empty() {
            model.to_mut().settle()?;
        }
        Ok(model)
    }
}

impl Merging for Auto {
    fn merge(&mut self, merge: &Merge) -> Result<()> {
        let merge = merge.of::<Self>()?;
        let other = merge.other.caught_up()?;
        let start = merge.start.caught_up()?;
        let merge = Merge { other: &*other, start: &*start, rows: merge.rows, share: merge.share };
        self.settle()?;
        self.link.merge(&merge.part(|model| &model.link));
        self.steady.merge(&merge.part(|model| &model.steady), &self.link)?;
        if let (Some(own), Some(other), Some(start)) = (&mut self.live, &other.live, &start.live) {
            own.blend.merge(&other.blend, merge.share);
            let [other, start] = [other, start].map(|live| &*live.linear.learner);
            own.linear.learner.merging()?.merge(&Merge {
                other,
                start,
                rows: merge.rows,
                share: merge.share,
            })?;
        }
        Ok(())
    }

    fn reorder_classes(&mut self, order: &[usize]) -> Result<()> {
        self.settle()?;
        self.steady.reorder_classes(order, &self.link)?;
        let Some(live) = &mut self.live else { return Ok(()) };
        live.overall.fill(Overall::default());
        live.linear.learner.merging()?.reorder_classes(order)
    }
}
