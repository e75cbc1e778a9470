//! The optional traits that every tree has.

use super::leaf::LeafKind;
use super::settings::TreeSettings;
use super::tree::Tree;
use crate::learn::prelude::*;
use crate::learners::columns::schema::Schema;

impl<K: LeafKind> Widening for Tree<K> {
    fn widen(&mut self, shape: &Shape) -> Result<()> {
        self.schema = Schema::new(shape, [])?;
        self.fit_schema();
        Ok(())
    }
}

impl<K: LeafKind> Attributes for Tree<K> {
    fn attribute(&self, name: &str) -> Result<Value> {
        let count = match name {
            "n_leaves_" => self.leaves.len(),
            "n_active_leaves_" => self.leaves.iter().filter(|leaf| leaf.observer.is_some()).count(),
            "depth_" => self.leaves.iter().map(|leaf| leaf.depth as usize).max().unwrap_or(0),
            "nbytes_" => self.total_bytes(),
            "feature_importances_" => {
                let total = self.gains.iter().sum::<f64>().max(f64::MIN_POSITIVE);
                return Ok(Value::vector(self.gains.iter().map(|gain| gain / total).collect()));
            }
            _ => return Ok(Value::Absent),
        };
        Ok(Value::Integer(count as i64))
    }
}

impl<K: LeafKind> Retuning for Tree<K>
where
    TreeSettings<K::Prediction>: Settings,
{
    fn retune(&mut self, settings: &dyn Settings) -> Result<bool> {
        let old = &self.settings;
        let Some(new) = settings.downcast::<TreeSettings<K::Prediction>>().filter(|new| {
            new.categorical_features == old.categorical_features
                && new.max_features.is_some() == old.max_features.is_some()
                && new.calibrates() == old.calibrates()
                && new.max_bytes() >= self.frame_bytes(self.outputs)
        }) else {
            return Ok(false);
        };
        let resized = new.max_size != old.max_size;
        self.settings = new.clone();
        if resized {
            self.share_memory();
        }
        Ok(true)
    }
}

impl<K: LeafKind> RowCheck for Tree<K> {
    fn check_rows(&self, rows: Rows, first_row: usize) -> Result<()> {
        self.schema.check_rows(rows, first_row)
    }
}
