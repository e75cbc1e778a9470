//! What the blend's score is made of.

use super::Auto;
use super::live::{LINEAR, STEADY};
use super::member::{Kind, Member};
use crate::learn::abilities::FieldContributions;
use crate::learn::prelude::*;

impl Auto {
    /// Each member that is in the score, with its weight there.
    fn weighted_members(&self) -> impl Iterator<Item = (&Member, f64)> {
        let live = self.live_part();
        let hedged = if live.is_some() { 0.0 } else { self.steady.hedge.share };
        let factor = live.map_or(1.0 - hedged, |live| live.blend.weights[STEADY]);
        let steady = self.steady.awake().map(move |member| {
            (
                member,
                factor * self.steady.weight(member.kind) + hedged * f64::from(member.is_linear()),
            )
        });
        steady.chain(live.map(|live| (&live.linear, live.blend.weights[LINEAR])))
    }
}

impl Explaining for Auto {
    /// Those of the linear member that knows the most rows.
    fn feature_weights(&self, feature: usize, out: &mut [f64]) {
        let member = self.live_part().map_or(&self.steady.members[0], |live| &live.linear);
        if let Some(linear) = member.learner.ability::<dyn Explaining>() {
            linear.feature_weights(feature, out);
        }
    }

    fn row_weights(&self, row: Row, features: &[usize], out: &mut [f64]) {
        let row = self.views.and_then(|views| views.divide(row)).map_or(row, |[hashed, _]| hashed);
        let mut own = vec![0.0; out.len()];
        out.fill(0.0);
        for (member, weight) in self.weighted_members() {
            if let Some(linear) = member.learner.ability::<dyn Explaining>() {
                linear.row_weights(row, features, &mut own);
                out.iter_mut().zip(&own).for_each(|(out, own)| *out += weight * own);
            }
        }
    }
}

impl FieldContributions for Auto {
    fn contribute(&self, row: Row, credit: &mut dyn FnMut(u32, usize, f64)) {
        for (member, weight) in self.weighted_members() {
            if let Some(own) = member.learner.ability::<dyn FieldContributions>() {
                own.contribute(row, &mut |field, column, amount| {
                    credit(field, column, weight * amount)
                });
            }
        }
    }
}

impl Attributes for Auto {
    fn attribute(&self, name: &str) -> Result<Value> {
        let kinds = [Kind::Linear, Kind::Machine, Kind::Trees];
        Ok(match name {
            "blend_" => Value::vector(kinds.map(|kind| self.steady.weight(kind)).into()),
            _ => Value::Absent,
        })
    }
}
