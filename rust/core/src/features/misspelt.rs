//! The message for a column name that is not there.

/// Says that `fields` lacks the column `name`, and what may have been meant.
pub fn unknown_column(name: &str, fields: &[String]) -> String {
    const LISTED: usize = 12;
    let letters = |text: &str| text.trim().to_lowercase().chars().take(64).collect::<Vec<_>>();
    let wanted = letters(name);
    let distances = fields.iter().map(|field| (edit_distance(&wanted, &letters(field)), field));
    match distances.min_by_key(|&(distance, _)| distance) {
        Some((distance, near)) if distance <= (wanted.len() + 2) / 4 + wanted.len() / 4 => {
            format!("there is no column {name:?}; did you mean {near:?}?")
        }
        _ => {
            let listed: Vec<_> = fields.iter().take(LISTED).map(|f| format!("{f:?}")).collect();
            let more = if fields.len() > LISTED { ", ..." } else { "" };
            format!("there is no column {name:?}; the columns are {}{more}", listed.join(", "))
        }
    }
}

fn edit_distance(a: &[char], b: &[char]) -> usize {
    let mut costs: Vec<usize> = (0..=b.len()).collect();
    for (i, x) in a.iter().enumerate() {
        let mut diagonal = std::mem::replace(&mut costs[0], i + 1);
        for (j, y) in b.iter().enumerate() {
            let cost = (diagonal + usize::from(x != y)).min(costs[j].min(costs[j + 1]) + 1);
            diagonal = std::mem::replace(&mut costs[j + 1], cost);
        }
    }
    costs[b.len()]
}
