//! Naive Bayes over numeric and categorical columns.

use super::priors::{PriorSource, Priors};
use crate::base::simd::{Lanes, Simd};
use crate::learn::prelude::*;
use crate::learners::columns::padded::{self, PaddedClassifier};
use crate::learners::columns::schema::Schema;
use crate::learners::columns::statistics::{Smoothing, Statistics};

/// Which columns of plain rows hold categories.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum CodedColumns {
    /// These.
    Columns(Vec<usize>),
    /// All, with at least this many categories: one number for all, or one for each.
    All(Vec<u32>),
}

/// A learner before it has a shape.
pub struct ColumnConfig {
    pub priors: PriorSource,
    pub smoothing: Smoothing,
    pub coding: CodedColumns,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ColumnBayes {
    coding: CodedColumns,
    schema: Schema,
    smoothing: Smoothing,
    priors: Priors,
    statistics: Statistics,
}

impl ColumnBayes {
    pub fn new(config: ColumnConfig, shape: &Shape) -> Result<Self> {
        let ColumnConfig { priors, smoothing, coding } = config;
        let schema = match &coding {
            CodedColumns::Columns(columns) => Schema::new(shape, columns.iter().copied())?,
            CodedColumns::All(_) => Schema::new(shape, 0..shape.width)?,
        };
        memory::require(3 * Statistics::bytes_per_class(&schema), || "the model's state".into())?;
        let mut statistics = Statistics::new(&schema, 2);
        if let CodedColumns::All(least) = &coding {
            let sizes = &mut statistics.categories.sizes;
            if least.len() != 1 && least.len() != sizes.len() {
                return Err(Error::Parameter(format!(
                    "'min_categories' should have shape ({},); got ({},)",
                    sizes.len(),
                    least.len()
                )));
            }
            sizes.iter_mut().zip(least.iter().cycle()).for_each(|(size, &least)| *size = least);
        }
        Ok(Self { coding, schema, smoothing, priors: Priors::new(priors), statistics })
    }

    /// A table by class and numeric column.
    fn numeric_table(&self, cell: impl Fn(usize, usize) -> f64) -> Result<Value> {
        let classes = self.sizes().1;
        let cell = &cell;
        let row = |class| self.schema.numeric().map(move |column| cell(class, column));
        Value::array(vec![classes, self.schema.numeric().count()], (0..classes).flat_map(row))
    }

    /// For each categorical column, a table by class and code of `cell(count, total, size)`.
    fn category_tables(&self, cell: impl Fn(f64, f64, f64) -> f64) -> Result<Value> {
        let classes = self.sizes().1;
        let categories = &self.statistics.categories;
        let cell = &cell;
        let table = |(column, &size): (usize, &u32)| {
            let row = |class| {
                let counts = categories.counts(class, column);
                (0..size).map(move |code| cell(counts.of(code), counts.total, size.into()))
            };
            Value::array(vec![classes, size as usize], (0..classes).flat_map(row))
        };
        categories.sizes.iter().enumerate().map(table).collect::<Result<_>>().map(Value::List)
    }
}

impl PaddedClassifier for ColumnBayes {
    fn sizes(&self) -> (usize, usize) {
        (self.schema.width, self.priors.counts().len())
    }

    #[inline(always)]
    fn log_joint<S: Simd>(&self, simd: S, row: &[Lanes], out: &mut [f64]) {
        let prior = |class| self.priors.of(class);
        self.statistics.log_joint(simd, &self.schema, self.smoothing, row, prior, out);
    }

    #[inline(always)]
    fn learn<S: Simd>(
        &mut self,
        simd: S,
        row: &[Lanes],
        class: usize,
        weight: f64,
        before: &mut [f64],
    ) -> Result<()> {
        self.log_joint(simd, row, before);
        if weight > 0.0 {
            self.priors.learn(class, weight);
            self.statistics.learn(simd, &self.schema, row, class, weight);
        }
        Ok(())
    }
}

#[typetag::serde(name = "column_bayes")]
impl Learner for ColumnBayes {
    fn columns(&self, _: Output) -> usize {
        self.sizes().1
    }

    fn step(&mut self, batch: Batch, before: &mut [f64]) -> Result<()> {
        padded::step(self, batch, before)
    }

    fn predict(&self, output: Output, rows: Rows, out: &mut [f64]) -> Result<()> {
        padded::predict(self, output, rows, out)
    }

    fn bytes(&self) -> usize {
        size_of::<Self>() + self.statistics.bytes()
    }

    fn add_class(&mut self, slot: usize, label: &Label) -> Result<()> {
        if slot >= 2 {
            // A full table doubles.
            memory::require(2 * self.bytes(), || format!("class number {slot}"))?;
            self.statistics.add_class();
        }
        self.priors.add_class(label);
        Ok(())
    }

    fn bytes_with_classes(&self, count: usize) -> Result<usize> {
        let added = count.saturating_sub(self.sizes().1);
        Ok(self.bytes() + added * Statistics::bytes_per_class(&self.schema))
    }

    abilities!(Attributes, Merging, Resampling, Retuning, RowCheck, Widening);
}

impl Widening for ColumnBayes {
    fn widen(&mut self, shape: &Shape) -> Result<()> {
        let classes = self.sizes().1;
        self.schema = Schema::new(shape, [])?;
        self.statistics.widen(&self.schema, classes);
        Ok(())
    }
}

impl Attributes for ColumnBayes {
    fn attribute(&self, name: &str) -> Result<Value> {
        let Statistics { gaussians, categories } = &self.statistics;
        let Smoothing { alpha, floor } = self.smoothing;
        Ok(match name {
            "theta_" => self.numeric_table(|class, column| gaussians.normal(class, column).mean)?,
            "var_" => self.numeric_table(|class, column| {
                gaussians.normal(class, column).variance + gaussians.floor(floor, column)
            })?,
            "epsilon_" => self
                .schema
                .numeric()
                .next()
                .map_or(Value::Absent, |column| Value::Float(gaussians.floor(floor, column))),
            "category_count_" => self.category_tables(|count, _, _| count)?,
            "feature_log_prob_" => self.category_tables(|count, total, size| {
                ((count + alpha) / (total + alpha * size)).ln()
            })?,
            "n_categories_" => Value::Integers(
                categories.sizes.iter().map(|&size| size.into()).collect(),
                vec![categories.sizes.len()],
            ),
            _ => self.priors.attribute(name),
        })
    }
}

impl Merging for ColumnBayes {
    fn merge(&mut self, merge: &Merge) -> Result<()> {
        let merge = merge.of::<Self>()?;
        self.priors.merge(&merge.part(|bayes| &bayes.priors));
        self.statistics.gaussians.merge(&merge.part(|bayes| &bayes.statistics.gaussians));
        self.statistics.categories.merge(&merge.part(|bayes| &bayes.statistics.categories));
        Ok(())
    }

    fn reorder_classes(&mut self, order: &[usize]) -> Result<()> {
        self.priors.reorder(order);
        self.statistics.gaussians.reorder(order);
        self.statistics.categories.reorder(order);
        Ok(())
    }
}

impl Resampling for ColumnBayes {
    fn step_resampled(&mut self, resampled: ResampledBatch) -> Result<()> {
        padded::step_resampled(self, resampled)
    }
}

impl Retuning for ColumnBayes {
    fn retune(&mut self, settings: &dyn Settings) -> Result<bool> {
        let Some(config) = ColumnConfig::of(settings) else { return Ok(false) };
        let fits = config.coding == self.coding && self.priors.retune(config.priors);
        if fits {
            self.smoothing = config.smoothing;
        }
        Ok(fits)
    }
}

impl RowCheck for ColumnBayes {
    fn check_rows(&self, rows: Rows, first_row: usize) -> Result<()> {
        self.schema.check_rows(rows, first_row)
    }
}
