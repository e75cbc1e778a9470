//! Mini-batch k-means (Sculley 2010).

mod batches;
mod centres;
mod frame;
mod prefilter;
mod search;
mod seeding;
mod settings;

use crate::data::dataset::Dataset;
use crate::learn::prelude::*;
use centres::Centres;
use settings::KMeansSettings;

/// A centre is idle once this many rows per cluster have all gone to others.
const IDLE_ROWS: usize = 50;

#[derive(Clone, Serialize, Deserialize)]
struct KMeans {
    settings: KMeansSettings,
    seed: u64,
    centres: Centres,
    /// Whether the centres have been given a start.
    seeded: bool,
    /// In a stream that began with single rows, how many more may found a cluster.
    founding_rows: usize,
    /// Meanwhile, the centres' weights at the last search for an idle one.
    #[serde(default)]
    earlier_weights: Vec<f64>,
    steps: u64,
    passes: Option<u64>,
    rows_since_revival: usize,
    /// The clusters of the last call's rows.
    labels: Option<Table<u32>>,
    inertia: Option<f64>,
}

impl KMeans {
    fn new(settings: KMeansSettings, centres: Centres, seed: u64) -> Self {
        Self {
            seeded: false,
            settings,
            seed,
            centres,
            founding_rows: 0,
            earlier_weights: Vec::new(),
            steps: 0,
            passes: None,
            rows_since_revival: 0,
            labels: None,
            inertia: None,
        }
    }
}

impl KMeans {
    fn step_example(&mut self, example: Example, before: &mut [f64]) -> Result<()> {
        let centres = &mut self.centres;
        let count = self.settings.n_clusters;
        if !self.seeded {
            // Ties go to the lowest centre, so the copies stay idle until a row founds them.
            (0..count).for_each(|centre| centres.place(centre, example.row));
            (self.seeded, self.founding_rows) = (true, self.settings.seeding_rows());
        }
        example.row.as_rows(|row| centres.prepare_for(row))?;
        let nearest = centres.nearest(example.row);
        before.fill(nearest.0 as f64);
        let mut centre = nearest.0;
        if self.founding_rows > 0 {
            // The count waits until every centre has had a row.
            self.founding_rows -= usize::from(!centres.weights.contains(&0.0));
            let probe = self.steps as usize % count;
            let mut freed = seeding::free_centre(centres, nearest, example.weight, probe);
            let is_due = self.steps.is_multiple_of((IDLE_ROWS * count) as u64);
            if is_due && self.settings.reassignment_ratio > 0.0 {
                let earlier = &self.earlier_weights;
                freed = freed.or_else(|| seeding::free_stranded_centre(centres, nearest, earlier));
                self.earlier_weights.clone_from(&centres.weights);
            }
            centre = freed.unwrap_or(centre);
        }
        centres.absorb_one(example.row, example.weight, centre);
        self.steps += 1;
        Ok(())
    }
}

#[typetag::serde(name = "KMeans")]
impl Learner for KMeans {
    fn columns(&self, output: Output) -> usize {
        if output == Output::Transform { self.centres.count() } else { 1 }
    }

    fn step(&mut self, batch: Batch, before: &mut [f64]) -> Result<()> {
        batch
            .examples_with(before)
            .try_for_each(|(example, before)| self.step_example(example, before))
    }

    fn predict(&self, output: Output, rows: Rows, out: &mut [f64]) -> Result<()> {
        self.centres.prepare_for(rows)?;
        match (output, &mut *out) {
            (Output::Transform, _) => self.centres.all_distances(rows, out),
            (Output::Spread, _) => self.centres.assign(rows, &mut vec![0; rows.len()], out),
            (_, [only]) => *only = self.centres.nearest(rows.row(0)).0 as f64,
            _ => {
                let mut labels = vec![0; rows.len()];
                self.centres.assign(rows, &mut labels, &mut []);
                out.iter_mut().zip(labels).for_each(|(out, label)| *out = label.into());
            }
        }
        if output != Output::Value {
            crate::dispatch!(_ => out.iter_mut().for_each(|square| *square = square.sqrt()));
        }
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.centres.bytes() + self.labels.as_ref().map_or(0, Table::bytes)
    }

    fn freeze(&self) -> Box<dyn Learner> {
        Box::new(Self::new(self.settings.clone(), self.centres.clone(), self.seed))
    }

    abilities!(Attributes, Retuning, WholeSetFitting, Widening);
}

impl Widening for KMeans {
    fn widen(&mut self, shape: &Shape) -> Result<()> {
        self.centres.widen(shape.width)
    }
}

impl Attributes for KMeans {
    fn attribute(&self, name: &str) -> Result<Value> {
        let shape = vec![self.centres.count(), self.centres.width()];
        Ok(match name {
            "cluster_centers_" => Value::array(
                shape,
                (0..self.centres.count()).flat_map(|at| self.centres.centre(at)),
            )?,
            "labels_" => self.labels.as_ref().map_or(Value::Absent, |labels| {
                Value::Integers(
                    labels.iter().map(|&label| label.into()).collect(),
                    vec![labels.len()],
                )
            }),
            "inertia_" => self.inertia.map_or(Value::Absent, Value::Float),
            "n_iter_" => self.passes.map_or(Value::Absent, |passes| Value::Integer(passes as i64)),
            "n_steps_" => Value::Integer(self.steps as i64),
            _ => Value::Absent,
        })
    }
}

impl Retuning for KMeans {
    fn retune(&mut self, settings: &dyn Settings) -> Result<bool> {
        let keeps_count = |new: &&KMeansSettings| new.n_clusters == self.centres.count();
        let new = settings.downcast::<KMeansSettings>().filter(keeps_count);
        Ok(new.map(|new| self.settings = new.without_init()).is_some())
    }
}

impl WholeSetFitting for KMeans {
    fn learn_whole(&mut self, call: Call, data: &Dataset) -> Result<()> {
        self.centres.require_copies()?;
        match call {
            Call::Fit => self.fit(data),
            Call::PartialFit => self.partial_fit(data),
        }
    }
}
