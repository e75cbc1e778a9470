//! The message for a column name that is not there.

/// Says that `fields` lacks the column `name`, and what may have been meant.
pub fn unknown_column(name: &str, fields: &[String]) -> String {
    const LISTED: usize = 12;
    let letters = |text: &str| text.trim().to_lowercase().chars().take(64).collect::<String>();
    let wanted = letters(name);
    let len = wanted.chars().count();
    let distances =
        fields.iter().map(|field| (strsim::osa_distance(&wanted, &letters(field)), field));
    match distances.min_by_key(|&(distance, _)| distance) {
        Some((distance, near)) if distance <= (len + 2) / 4 + len / 4 => {
            format!("there is no column {name:?}; did you mean {near:?}?")
        }
        _ => {
            let listed: Vec<_> = fields.iter().take(LISTED).map(|f| format!("{f:?}")).collect();
            let more = if fields.len() > LISTED { ", ..." } else { "" };
            format!("there is no column {name:?}; the columns are {}{more}", listed.join(", "))
        }
    }
}
