//! Growing one tree on a sample: the best split first, with Newton leaves (Ke et al. 2017).

use std::ops::Range;

use super::sample::{BINS, Sample, WIDTH};
use super::tree::{LEAF, Split, Tree};
use crate::dispatch;

/// A leaf moves a score by at most this, before the learning rate.
const LARGEST_STEP: f32 = 4.0;

/// The sums of slopes and curvatures, by bin and input.
type Histogram = [[[f32; 2]; WIDTH]; BINS];

/// When a split is worth making.
#[derive(Clone, Copy)]
pub struct Limits {
    pub leaves: usize,
    /// Added to a leaf's curvature.
    pub ridge: f32,
    pub least_gain: f32,
}

/// A leaf, with the best way to split it.
struct Candidate {
    rows: Range<usize>,
    /// The split above it, and which child it is.
    parent: Option<(usize, usize)>,
    value: f32,
    gain: f32,
    place: usize,
    bin: usize,
}

/// Reused buffers.
#[derive(Clone, Default)]
pub struct Grower {
    histograms: Vec<Histogram>,
    /// The sample's rows, leaf by leaf.
    order: Vec<u32>,
    moved: Vec<u32>,
}

impl Grower {
    /// A tree of weight 1, and the gain of each of the sample's inputs in it.
    pub fn grow(&mut self, sample: &Sample, limits: Limits) -> (Tree, [f32; WIDTH]) {
        let len = sample.derivatives.len();
        self.order.clear();
        self.order.extend(0..len as u32);
        self.moved.resize(len + 1, 0);
        self.histograms.resize(limits.leaves, [[[0.0; 2]; WIDTH]; BINS]);
        count(sample, &self.order, &mut self.histograms[0]);
        let mut leaves = vec![judge(&self.histograms[0], limits.ridge, 0..len, None)];
        let mut splits: Vec<Split> = Vec::new();
        let mut gains = [0.0; WIDTH];
        while leaves.len() < limits.leaves
            && let Some((low, leaf)) =
                leaves.iter().enumerate().max_by(|a, b| a.1.gain.total_cmp(&b.1.gain))
            && leaf.gain > limits.least_gain
        {
            let high = leaves.len();
            let index = splits.len();
            gains[leaf.place] += leaf.gain;
            if let Some((parent, side)) = leaf.parent {
                splits[parent].children[side] = index as u8;
            }
            splits.push(Split {
                threshold: sample.edges[leaf.place][leaf.bin],
                value: leaf.value,
                input: sample.inputs[leaf.place] as u16,
                children: [low, high].map(|leaf| LEAF + leaf as u8),
            });
            let [low_rows, high_rows] = self.divide(sample, leaf, [low, high]);
            leaves[low] = judge(&self.histograms[low], limits.ridge, low_rows, Some((index, 0)));
            leaves.push(judge(&self.histograms[high], limits.ridge, high_rows, Some((index, 1))));
        }
        let leaves = leaves.iter().map(|leaf| leaf.value).collect();
        (Tree { splits, leaves, weight: 1.0 }, gains)
    }

    /// Shares the rows and the histogram of a leaf between its children. Only the smaller is
    /// counted, since the larger is what remains.
    fn divide(
        &mut self,
        sample: &Sample,
        leaf: &Candidate,
        children: [usize; 2],
    ) -> [Range<usize>; 2] {
        let rows = &mut self.order[leaf.rows.clone()];
        let mut stayed = 0;
        let mut moved = 0;
        for index in 0..rows.len() {
            let row = rows[index];
            let is_high = usize::from(sample.bins[row as usize][leaf.place]) > leaf.bin;
            rows[stayed] = row;
            self.moved[moved] = row;
            stayed += usize::from(!is_high);
            moved += usize::from(is_high);
        }
        rows[stayed..].copy_from_slice(&self.moved[..moved]);

        let (earlier, later) = self.histograms.split_at_mut(children[1]);
        let mut larger = &mut earlier[children[0]];
        let mut smaller = &mut later[0];
        if stayed < moved {
            *smaller = *larger;
            std::mem::swap(&mut smaller, &mut larger);
        }
        count(sample, if stayed < moved { &rows[..stayed] } else { &rows[stayed..] }, smaller);
        let smaller = smaller.as_flattened().as_flattened();
        dispatch!(_ => for (sum, part) in larger.as_flattened_mut().as_flattened_mut().iter_mut().zip(smaller) {
            *sum -= part;
        });
        let middle = leaf.rows.start + stayed;
        [leaf.rows.start..middle, middle..leaf.rows.end]
    }
}

fn count(sample: &Sample, rows: &[u32], histogram: &mut Histogram) {
    *histogram = [[[0.0; 2]; WIDTH]; BINS];
    let width = sample.inputs.len().min(WIDTH);
    for &row in rows {
        let [slope, curvature] = sample.derivatives[row as usize];
        for (place, &bin) in sample.bins[row as usize][..width].iter().enumerate() {
            let sums = &mut histogram[usize::from(bin) % BINS][place];
            *sums = [sums[0] + slope, sums[1] + curvature];
        }
    }
}

/// Finds the split with the largest fall in `-G² / (H + ridge)`, for all inputs side by side.
fn judge(
    histogram: &Histogram,
    ridge: f32,
    rows: Range<usize>,
    parent: Option<(usize, usize)>,
) -> Candidate {
    let slope: f32 = histogram.iter().map(|bin| bin[0][0]).sum();
    let curvature = histogram.iter().map(|bin| bin[0][1]).sum::<f32>();
    let worth = |slope: f32, curvature: f32| {
        slope * slope / (if curvature > 0.0 { curvature } else { 0.0 } + ridge)
    };
    let unsplit = worth(slope, curvature);
    let mut best = [unsplit; WIDTH];
    let mut bins = [0u32; WIDTH];
    dispatch!(_ => {
        let mut low_slopes = [0.0; WIDTH];
        let mut low_curvatures = [0.0; WIDTH];
        for (bin, sums) in (0u32..).zip(&histogram[..BINS - 1]) {
            for place in 0..WIDTH {
                low_slopes[place] += sums[place][0];
                low_curvatures[place] += sums[place][1];
                let split = worth(low_slopes[place], low_curvatures[place])
                    + worth(slope - low_slopes[place], curvature - low_curvatures[place]);
                bins[place] = if split > best[place] { bin } else { bins[place] };
                best[place] = if split > best[place] { split } else { best[place] };
            }
        }
    });
    let place =
        (1..WIDTH).fold(0, |lead, place| if best[place] > best[lead] { place } else { lead });
    let value = (-slope / (curvature.max(0.0) + ridge)).clamp(-LARGEST_STEP, LARGEST_STEP);
    Candidate { rows, parent, value, gain: best[place] - unsplit, place, bin: bins[place] as usize }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::random::Random;

    #[test]
    fn the_first_split_is_the_best_of_all() {
        let mut random = Random::new(1, 0);
        let mut sample = Sample::default();
        sample.inputs = (0..WIDTH).collect();
        sample.edges = [std::array::from_fn(|bin| bin as f32); WIDTH];
        for _ in 0..300 {
            sample.bins.push(std::array::from_fn(|_| random.below(BINS) as u8));
            sample.derivatives.push([random.normal() as f32, random.uniform() as f32]);
        }
        let side = |place: usize, bin: usize, is_high: bool| {
            let rows = sample.bins.iter().zip(&sample.derivatives);
            let rows = rows.filter(|(bins, _)| (usize::from(bins[place]) > bin) == is_high);
            rows.fold((0.0, 2.0), |(g, h), (_, own)| (g + own[0], h + own[1]))
        };
        let worth = |&(place, bin): &(usize, usize)| {
            [false, true]
                .map(|is_high| side(place, bin, is_high))
                .map(|(g, h)| g * g / h)
                .iter()
                .sum::<f32>()
        };
        let all = (0..WIDTH).flat_map(|place| (0..BINS - 1).map(move |bin| (place, bin)));
        let (place, bin) = all.max_by(|a, b| worth(a).total_cmp(&worth(b))).unwrap();

        let limits = Limits { leaves: 2, ridge: 2.0, least_gain: 0.0 };
        let (tree, _) = Grower::default().grow(&sample, limits);
        assert_eq!((tree.splits[0].input, tree.splits[0].threshold), (place as u16, bin as f32));
        for (leaf, is_high) in tree.leaves.iter().zip([false, true]) {
            let (g, h) = side(place, bin, is_high);
            assert!((leaf + g / h).abs() < 1e-5);
        }
    }
}
