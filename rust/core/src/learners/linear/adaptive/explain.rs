//! The weights that add up to the score of a mixture.
//!
//! A classifier's score is `g(p)` of the mixed probability `p = Σ aₖpₖ`, with `g` the logit for
//! two classes and the logarithm for more. Since `Σ aₖ(pₖ - p) = 0`, it is also the average of
//! the rates' own `g(pₖ)` under the shares `aₖ(pₖ - p) / (g(pₖ) - g(p))`.

use crate::learn::loss::sigmoid;

/// Scores past this give probabilities too near 0 or 1 to tell apart.
const LIMIT: f64 = 300.0;

/// For each head, each rate's share in its score. `scores` runs head by head, a rate at a time.
pub fn shares_in_score(shares: &[f64], scores: &[f64]) -> Vec<f64> {
    let (rates, binary) = (shares.len(), scores.len() == shares.len());
    // The logarithm of the sum that turns a rate's scores into probabilities.
    let normaliser = |rate: usize| {
        let own = scores[rate..].iter().step_by(rates);
        let top = own.clone().fold(f64::MIN, |top, &score| top.max(score));
        top + own.map(|score| (score - top).exp()).sum::<f64>().ln()
    };
    let normalisers: Vec<f64> =
        (0..rates).map(|rate| if binary { 0.0 } else { normaliser(rate) }).collect();
    let probability = |link: f64| if binary { sigmoid(link) } else { link.exp() };
    let mut all = Vec::new();
    for head in scores.chunks(rates) {
        let link = |(score, normaliser): (&f64, &f64)| (score - normaliser).clamp(-LIMIT, LIMIT);
        let mut links: Vec<f64> = head.iter().zip(&normalisers).map(link).collect();
        let mix = |links: &[f64]| links.iter().zip(shares).map(|(&g, a)| a * probability(g)).sum();
        // The shares are the same for the other class, whose small probabilities keep their digits.
        if binary && mix(&links) > 0.5 {
            links.iter_mut().for_each(|link| *link = -*link);
        }
        let p: f64 = mix(&links);
        let (mixed, slope) =
            if binary { ((p / (1.0 - p)).ln(), p * (1.0 - p)) } else { (p.ln(), p) };
        let share = |(&link, share): (&f64, &f64)| match link - mixed {
            -1e-6..1e-6 => share * slope,
            distance => share * (probability(link) - p) / distance,
        };
        let unscaled: Vec<f64> = links.iter().zip(shares).map(share).collect();
        let total: f64 = unscaled.iter().sum();
        all.extend(unscaled.iter().map(|share| share / total));
    }
    all
}
