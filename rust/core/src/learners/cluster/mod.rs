//! Mini-batch k-means (Sculley 2010).

mod batches;
mod centres;
mod frame;
mod screen;
mod seeding;
mod settings;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::base::table::Table;
use crate::data::batch::Example;
use crate::data::dataset::Dataset;
use crate::data::rows::{Row, Rows};
use crate::learn::learner::{Call, Learner, Output};
use crate::learn::settings::Settings;
use crate::learn::value::Value;
use centres::Centres;
use settings::KMeansSettings;

#[derive(Clone, Serialize, Deserialize)]
struct KMeans {
    settings: KMeansSettings,
    seed: u64,
    centres: Centres,
    /// Whether the centres have been given a start.
    seeded: bool,
    /// In a stream that began with single rows, how many more may found a cluster.
    founding_rows: usize,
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
            steps: 0,
            passes: None,
            rows_since_revival: 0,
            labels: None,
            inertia: None,
        }
    }
}

#[typetag::serde(name = "KMeans")]
impl Learner for KMeans {
    fn columns(&self, output: Output) -> usize {
        if output == Output::Transform { self.centres.count() } else { 1 }
    }

    fn step(&mut self, example: Example, before: &mut [f64]) {
        let (centres, count) = (&mut self.centres, self.settings.n_clusters);
        if !self.seeded {
            // Ties go to the lowest centre, so the copies stay idle until a row founds them.
            (0..count).for_each(|centre| centres.place(centre, example.row));
            (self.seeded, self.founding_rows) = (true, self.settings.seeding_rows());
        }
        let nearest = centres.nearest(example.row);
        before.fill(nearest.0 as f64);
        let mut centre = nearest.0;
        if self.founding_rows > 0 {
            // The count waits until every centre has had a row.
            self.founding_rows -= usize::from(!centres.weights.contains(&0.0));
            let probe = self.steps as usize % count;
            centre = seeding::make_room(centres, nearest, example.weight, probe).unwrap_or(centre);
        }
        centres.absorb_one(example.row, example.weight, centre);
        self.steps += 1;
    }

    fn predict(&self, output: Output, row: Row, out: &mut [f64]) {
        match output {
            Output::Transform => row.as_rows(|rows| self.predict_batch(output, rows, out)),
            Output::Spread => out[0] = self.centres.nearest(row).1.sqrt(),
            _ => out[0] = self.centres.nearest(row).0 as f64,
        }
    }

    fn predict_batch(&self, output: Output, rows: Rows, out: &mut [f64]) {
        match output {
            Output::Transform => self.centres.all_distances(rows, out),
            Output::Spread => self.centres.assign(rows, &mut vec![0; rows.len()], out),
            _ => {
                let mut labels = vec![0; rows.len()];
                self.centres.assign(rows, &mut labels, &mut []);
                return out.iter_mut().zip(labels).for_each(|(out, label)| *out = label.into());
            }
        }
        crate::dispatch!(_ => out.iter_mut().for_each(|square| *square = square.sqrt()));
    }

    fn bytes(&self) -> usize {
        self.centres.bytes() + self.labels.as_ref().map_or(0, Table::bytes)
    }

    fn takes_whole(&self, _call: Call) -> bool {
        true
    }

    fn learn_whole(&mut self, call: Call, data: &Dataset) -> Result<()> {
        match call {
            Call::Fit => self.fit(data),
            Call::PartialFit => self.partial_fit(data),
        }
    }

    fn retune(&mut self, settings: &dyn Settings) -> bool {
        let keeps_count = |new: &&KMeansSettings| new.n_clusters == self.centres.count();
        let new = settings.downcast::<KMeansSettings>().filter(keeps_count);
        new.map(|new| self.settings = new.kept()).is_some()
    }

    fn freeze(&self) -> Box<dyn Learner> {
        Box::new(Self::new(self.settings.clone(), self.centres.clone(), self.seed))
    }

    fn attribute(&self, name: &str) -> Option<Value> {
        let shape = vec![self.centres.count(), self.centres.width()];
        match name {
            "cluster_centers_" => Some(Value::Doubles(self.centres.to_vec(), shape)),
            "labels_" => self.labels.as_ref().map(|labels| {
                Value::Integers(
                    labels.iter().map(|&label| label.into()).collect(),
                    vec![labels.len()],
                )
            }),
            "inertia_" => self.inertia.map(Value::Float),
            "n_iter_" => self.passes.map(|passes| Value::Integer(passes as i64)),
            "n_steps_" => Some(Value::Integer(self.steps as i64)),
            _ => None,
        }
    }
}
