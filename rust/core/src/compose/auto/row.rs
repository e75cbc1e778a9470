//! One row's way through the two blends.

use super::Auto;
use super::backlog::FIRST_LATE_ROW;
use super::blend::Judged;
use super::live::{self, Live};
use super::member::{Kind, Member};
use super::recency::Gaps;
use super::steady::{self, Steady};
use crate::base::simd::{self, Simd};
use crate::data::views::Event;
use crate::learn::link::Link;
use crate::learn::loss::sigmoid;

/// One row in this many is used to judge what each part is worth.
const CREDITED_ROWS: u64 = 4;

/// What is worked out for each unit of a row.
#[derive(Clone, Default)]
pub struct Blended {
    steady_terms: Vec<steady::Terms>,
    pub live_terms: Vec<live::Terms>,
    gaps: Option<Gaps>,
    /// The steady blend's probabilities or value.
    steady: Vec<f64>,
    /// The steady linear member's probabilities.
    linear: Vec<f64>,
    /// The scores of the last blend that was asked for.
    pub scores: Vec<f64>,
    outcomes: Vec<f64>,
    judged: Vec<f64>,
}

/// Turns scores into probabilities, if they are of classes.
#[inline(always)]
fn to_predictions<S: Simd>(simd: S, link: &Link, scores: &mut [f64]) {
    match link.classes() {
        0 => {}
        2 => scores[0] = sigmoid(scores[0]),
        _ => simd::softmax(simd, scores),
    }
}

#[inline(always)]
fn inverse(deviation: f64) -> f64 {
    if deviation > 0.0 { deviation.recip() } else { 0.0 }
}

impl Blended {
    /// Blends the steady members' scores, given each one's for a unit.
    #[inline(always)]
    pub fn blend_steady(
        &mut self,
        steady: &Steady,
        link: &Link,
        score: impl Fn(&Member, usize) -> f64,
    ) {
        let deviation = link.scale().1;
        let per_deviation = inverse(deviation);
        self.steady_terms.clear();
        self.scores.clear();
        for unit in 0..link.units() {
            let terms = steady.terms(unit, per_deviation, |member| score(member, unit));
            self.steady_terms.push(terms);
            self.scores
                .push(steady.base.stale().score(unit) + deviation * steady.blend.score(&terms));
        }
    }

    /// Writes the steady scores as a frozen scorer gives them.
    #[inline(always)]
    pub fn write_hedged<S: Simd>(
        &mut self,
        simd: S,
        steady: &Steady,
        link: &Link,
        out: &mut [f64],
    ) {
        out.copy_from_slice(&self.scores);
        if steady.hedge.share == 0.0 {
            return;
        }
        self.predict_linear(simd, steady, link);
        to_predictions(simd, link, out);
        for (out, &linear) in out.iter_mut().zip(&self.linear) {
            *out = steady.hedge.mix(*out, linear).clamp(1e-15, 1.0 - 1e-15);
        }
        match out {
            [p] => *p = (*p / (1.0 - *p)).ln(),
            _ => simd::map_in_place(
                simd,
                out,
                #[inline(always)]
                |p| simd::ln(p),
            ),
        }
    }

    #[inline(always)]
    fn predict_linear<S: Simd>(&mut self, simd: S, steady: &Steady, link: &Link) {
        let score = |(unit, terms): (usize, &steady::Terms)| {
            steady.base.stale().score(unit) + terms[Kind::Linear as usize]
        };
        self.linear.clear();
        self.linear.extend(self.steady_terms.iter().enumerate().map(score));
        to_predictions(simd, link, &mut self.linear);
    }

    /// Goes on to the live blend, given the live `linear` member's scores.
    #[inline(always)]
    pub fn blend_live<S: Simd>(
        &mut self,
        simd: S,
        model: (&Steady, &Live, &Link),
        event: Option<Event<f32>>,
        linear: &[f64],
    ) {
        let (steady, live, link) = model;
        let per_deviation = inverse(link.scale().1);
        // A gap in probability is worth four in log-odds at even odds, and two classes share that.
        let gain = match link.classes() {
            0 => per_deviation,
            2 => 4.0,
            _ => 2.0,
        };
        self.steady.clone_from(&self.scores);
        to_predictions(simd, link, &mut self.steady);
        self.gaps = live.gaps(event, self.steady[0], gain);
        self.live_terms.clear();
        for (unit, &linear) in linear.iter().enumerate() {
            let own = [self.scores[unit], linear]
                .map(|score| steady.base.latest.term(unit, score, per_deviation));
            self.live_terms.push(live.terms(
                unit,
                own,
                self.gaps.as_ref(),
                self.steady[unit],
                gain,
            ));
        }
        self.score_live(model);
    }

    #[inline(always)]
    fn score_live(&mut self, (steady, live, link): (&Steady, &Live, &Link)) {
        let deviation = link.scale().1;
        for (unit, (score, terms)) in self.scores.iter_mut().zip(&self.live_terms).enumerate() {
            *score = steady.base.latest.score(unit) + deviation * live.blend.score(terms);
        }
    }
}

impl Auto {
    /// Learns the blends from the row that `row` has just been through. The live one is judged on
    /// the terms that were `served`, if the label is late.
    #[inline(always)]
    pub(super) fn learn_blends<S: Simd>(
        &mut self,
        simd: S,
        row: &mut Blended,
        event: Option<Event<f32>>,
        (target, weight): (f64, f64),
        served: &[live::Terms],
    ) {
        let Self { link, steady, live: Some(live), loss, .. } = self else { return };
        let is_quantity = link.classes() == 0;
        let deviation = link.scale().1;
        let mut corrected = [steady.base.latest.score(0)
            + deviation * (row.live_terms[0][live::STEADY] + row.live_terms[0][live::BY_KEY])];
        if served.len() == row.live_terms.len() {
            row.live_terms.copy_from_slice(served);
            row.score_live((steady, live, link));
        }
        let (target, weight) = link.observe(target, weight);
        row.outcomes.clear();
        row.outcomes.extend((0..link.units()).map(|unit| link.outcome(unit, target)));
        live.remember(event, &row.steady, &row.outcomes);
        to_predictions(simd, link, &mut row.scores);
        row.judged.clone_from(&row.steady);
        if is_quantity {
            // Only residuals matter, so the outcome becomes the origin.
            let per_deviation = inverse(deviation);
            for prediction in [&mut row.judged[0], &mut row.scores[0], &mut corrected[0]] {
                *prediction = ((*prediction - target) * per_deviation).clamp(-1e3, 1e3);
            }
            row.outcomes[0] = 0.0;
        }
        if let Some(gaps) = &row.gaps {
            to_predictions(simd, link, &mut corrected);
            live.correct(gaps, corrected[0] - row.outcomes[0]);
        }

        if !is_quantity && link.rows() > FIRST_LATE_ROW {
            row.predict_linear(simd, steady, link);
            steady.hedge.learn(
                likelihood(&row.steady, target),
                likelihood(&row.linear, target),
                weight,
            );
        }

        let by_steady =
            Judged { predictions: &row.judged, outcomes: &row.outcomes, is_quantity, weight };
        let by_live = Judged { predictions: &row.scores, ..by_steady };
        if link.rows().is_multiple_of(CREDITED_ROWS) {
            // For a quantity, a gain of 0.01 in log-likelihood is already 1% of the root mean squared error.
            *loss += weight
                * if is_quantity { 1.0 } else { -likelihood(&row.steady, target).max(1e-9).ln() };
            steady.credit(&row.steady_terms, by_steady);
            live.credit(&row.live_terms, by_live);
        }
        // The steady weights hardly drift, so with the whole discount they would never move.
        let discount = steady.redundancy.discount(steady.blend.slope(&row.steady_terms, by_steady));
        steady.blend.learn(
            &row.steady_terms,
            Judged { weight: weight * discount.sqrt().sqrt(), ..by_steady },
        );
        steady.blend.limit_sum(steady::MOST_WEIGHT);
        let discount = live.redundancy.discount(live.blend.slope(&row.live_terms, by_live));
        live.blend.learn(&row.live_terms, Judged { weight: weight * discount, ..by_live });
        steady.base.learn(target, weight, link);
    }
}

/// The probability of the class `target`.
#[inline(always)]
fn likelihood(probabilities: &[f64], target: f64) -> f64 {
    match probabilities {
        [p] => 1.0 - (p - target).abs(),
        _ => probabilities[target as usize],
    }
}
