//! The message for a parameter that a learner lacks.
//!
//! Only serde knows the learners and their parameters, so they are read from its refusals.

use crate::Error;
use crate::learn::settings::Spec;

/// The name of no learner and of no parameter.
const NOBODY: &str = "?";

/// If `spec` has an unknown parameter, the error that says what the user could give instead.
pub(super) fn refusal(spec: &Spec) -> Option<Error> {
    let name = &spec.name;
    let key = spec.params.keys().find(|key| !takes(name, key))?;
    let mut own = expected(name);
    own.retain(|parameter| takes(name, parameter));
    let mut message = format!("{name} has no parameter {key:?}; it has {}", own.join(", "));
    let others = takers(key);
    if !others.is_empty() {
        message += &format!(". Models that take {key:?}: {}", others.join(", "));
    }
    Some(Error::Parameter(message))
}

/// What is wrong with giving the learner `name` nothing but a null `key`.
fn objection(name: &str, key: &str) -> String {
    let params = [(key.to_owned(), serde_json::Value::Null)].into_iter().collect();
    Spec { name: name.into(), params }.read().err().map(|e| e.to_string()).unwrap_or_default()
}

fn takes(name: &str, key: &str) -> bool {
    !objection(name, key).contains("unknown field")
}

/// The parameters that serde lists for a learner, or for [`NOBODY`] the learners.
fn expected(name: &str) -> Vec<String> {
    let objection = objection(name, NOBODY);
    let list = objection.split_once(", expected ").unwrap_or_default().1;
    let words = list.trim_start_matches("one of ").split([' ', ',', '`']);
    words.filter(|word| !matches!(*word, "" | "or")).map(String::from).collect()
}

/// The learners that take `key`. A classifier and a regressor that both do go by their family.
fn takers(key: &str) -> Vec<String> {
    let mut names = expected(NOBODY);
    names.retain(|name| takes(name, key));
    let shown = |name: &String| {
        let family = name.trim_end_matches("Classifier").trim_end_matches("Regressor");
        let has = |kind: &str| names.contains(&[family, kind].concat());
        if has("Classifier") && has("Regressor") { family.to_owned() } else { name.clone() }
    };
    let mut shown: Vec<_> = names.iter().map(shown).collect();
    shown.dedup();
    shown
}
