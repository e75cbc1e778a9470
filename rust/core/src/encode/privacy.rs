//! Which of users' values may be remembered in the names of features, and so be saved and shown.

use std::net::IpAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Encoder;
use super::clues::{count_words, name_words};
use super::column::{Column, Kind};
use super::settings::NamedValues;

/// A value is rare until it has been counted this often.
const COMMON: u8 = 10;
/// A column is an identifier past the second number of distinct values, or past the first if a
/// quarter of the values that were counted are new. Counting stops at a value that has a name.
const MANY_VALUES: (usize, usize) = (256, 2048);
/// Counts are forgotten when all columns together have this many.
const MOST_COUNTS: usize = 1 << 18;

const PEOPLE: [&str; 16] = [
    "user",
    "customer",
    "client",
    "member",
    "visitor",
    "patient",
    "employee",
    "person",
    "account",
    "card",
    "session",
    "author",
    "sender",
    "recipient",
    "buyer",
    "contact",
];
const PERSONAL: [&str; 23] = [
    "email",
    "phone",
    "telephone",
    "address",
    "ip",
    "ssn",
    "iban",
    "passport",
    "password",
    "token",
    "secret",
    "cookie",
    "login",
    "uid",
    "uuid",
    "guid",
    "userid",
    "username",
    "surname",
    "firstname",
    "lastname",
    "fullname",
    "nickname",
];

/// What may be said of a value.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Disclosure {
    Shown,
    /// Only its column.
    Hidden,
    /// Nothing until it proves to be common.
    Rare,
}

/// How often the values of one column came in the records that were looked at.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Counts {
    is_private: bool,
    total: usize,
    /// The low half of each value's key, ascending, with its count up to [`COMMON`].
    values: Vec<(u32, u8)>,
}

/// The counts of each column.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct ValueCounts {
    /// Shared, so that copying an encoder is cheap. Absent until a column's first value.
    columns: Vec<Option<Arc<Counts>>>,
    len: usize,
}

impl ValueCounts {
    /// Counts the value with `key`. Returns true if this shows its column to be private.
    pub fn add(&mut self, id: u32, column: &Column, key: u64) -> bool {
        if self.len >= MOST_COUNTS {
            self.columns.iter_mut().for_each(|counts| drop(counts.take_if(|c| !c.is_private)));
            self.len = 0;
        }
        self.columns.resize(self.columns.len().max(id as usize + 1), None);
        let shared = self.columns[id as usize].get_or_insert_default();
        if shared.is_private {
            return false;
        }
        let counts = Arc::make_mut(shared);
        counts.total += 1;
        match counts.values.binary_search_by_key(&(key as u32), |&(key, _)| key) {
            Ok(at) => counts.values[at].1 = COMMON.min(counts.values[at].1 + 1),
            Err(at) => {
                counts.values.insert(at, (key as u32, 1));
                self.len += 1;
            }
        }
        let distinct = counts.values.len();
        counts.is_private = counts.total == 1 && is_private(column)
            || distinct > MANY_VALUES.0 && 4 * distinct > counts.total
            || distinct > MANY_VALUES.1;
        if counts.is_private {
            self.len -= std::mem::take(&mut counts.values).len();
        }
        counts.is_private
    }

    /// What may be said of the value with `key`, which `is_sensitive` can look at.
    pub fn disclosure(&self, id: u32, key: u64, is_sensitive: impl Fn() -> bool) -> Disclosure {
        let Some(Some(counts)) = self.columns.get(id as usize) else { return Disclosure::Rare };
        match counts.values.binary_search(&(key as u32, COMMON)) {
            _ if counts.is_private => Disclosure::Hidden,
            Ok(_) if is_sensitive() => Disclosure::Hidden,
            Ok(_) => Disclosure::Shown,
            Err(_) => Disclosure::Rare,
        }
    }
}

impl Encoder {
    /// Whether a report may show a `value` that it has found to be common in the column `name`.
    pub fn may_show(&self, name: &str, value: &[u8]) -> bool {
        let settings = self.settings();
        let counts = self.schema.id(name).and_then(|id| self.names.counts.columns.get(id as usize));
        let is_guarded = counts.is_some_and(|counts| counts.as_ref().is_some_and(|c| c.is_private))
            || is_private(&self.schema.draft(name))
            || is_sensitive(value);
        settings.max_names > 0 && (settings.names == NamedValues::All || !is_guarded)
    }
}

/// Whether a column is free text, or is named like `email`, `user` or `customer_id`.
fn is_private(column: &Column) -> bool {
    let words = name_words(&column.name);
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    match words[..] {
        _ if column.kind == Some(Kind::Text) => true,
        _ if column.is_history => false,
        // A namespace of Vowpal Wabbit's that is called `user` holds their traits.
        _ if column.kind == Some(Kind::Features) => false,
        ["is" | "has", ..] => false,
        ["name"] | [.., "first" | "last" | "full" | "given" | "family", "name"] => true,
        [.., who, "id" | "name" | "no" | "number" | "key"] | [.., who] => {
            PEOPLE.contains(&who) || PERSONAL.contains(&who)
        }
        [] => false,
    }
}

/// Whether a value is a sentence, an address, a long number or a token, however common it is.
pub(super) fn is_sensitive(value: &[u8]) -> bool {
    let digits = value.iter().filter(|byte| byte.is_ascii_digit()).count();
    let is_switch = |pair: &&[u8]| {
        pair.iter().all(u8::is_ascii_alphanumeric)
            && pair[0].is_ascii_digit() != pair[1].is_ascii_digit()
    };
    value.contains(&b'@')
        || digits >= 7
        || value.len() >= 8 && value.windows(2).filter(is_switch).count() >= 3
        || value.len() > 64
        || count_words(value) >= 7.0
        || str::from_utf8(value).is_ok_and(|text| text.parse::<IpAddr>().is_ok())
}
