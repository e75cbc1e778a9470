//! libsvm's format: `label [qid:n] index:value ... [# comment]`.

use onepass_core::data::record_list::RecordList;
use onepass_core::data::records::Cell;
use onepass_core::encode::cells;

use super::words::{Word, Words};
use super::{UNNAMED, is_pair, label, value, words_of};
use crate::source::block::Ledger;
use crate::source::positions::Positions;
use crate::source::{Roles, excerpt};

pub const ROLES: Roles = Roles {
    label: Some("label"),
    weight: None,
    initial: None,
    tag: None,
    group: Some("qid"),
    has_decisions: false,
};
const LABEL: usize = 0;
const FEATURES: usize = 1;

/// Whether a line that is no comment looks like libsvm's, and has a feature.
pub fn resembles(line: &[u8]) -> bool {
    let mut words = words_of(line).take_while(|word| word[0] != b'#').peekable();
    let numbered = |word: &[u8]| word[0].is_ascii_digit() || word.starts_with(b"qid:");
    words.next().and_then(value).is_some()
        && words.peek().is_some()
        && words.take(20).all(|word| is_pair(word) && numbered(word))
}

pub fn parse(text: &[u8], marks: &mut Positions, list: &mut RecordList, ledger: &mut Ledger) {
    list.fix_fields(&[b"label", UNNAMED]);
    each_line(text, marks, list, ledger, features);
}

/// Reads the label of each line that is no comment, and has `features` read the rest.
#[inline(always)]
pub(super) fn each_line(
    text: &[u8],
    marks: &mut Positions,
    list: &mut RecordList,
    ledger: &mut Ledger,
    features: impl Fn(&[u8], &mut Words, &mut Word, &mut RecordList) -> Result<(), String>,
) {
    let mut words = Words::new(text, marks);
    let mut line = 0;
    while !words.is_done() {
        let mut word = words.next();
        while word.whole().is_empty() && word.stop != b'\n' {
            word = words.next();
        }
        if text.get(word.whole()).is_some_and(|first| !matches!(first, [] | [b'#', ..])) {
            let outcome = take_label(text, &mut word, list)
                .and_then(|()| features(text, &mut words, &mut word, list));
            ledger.close(list, outcome, line);
        }
        words.finish_line(word.stop);
        line += 1;
    }
}

#[inline(always)]
fn take_label(text: &[u8], word: &mut Word, list: &mut RecordList) -> Result<(), String> {
    // A line that starts with a feature has no label.
    if word.value(text).is_none() {
        let first = &text[word.whole()];
        if first.contains(&b',') {
            return Err(format!("{} is several labels, and a row takes one", excerpt(first)));
        }
        list.push_span(LABEL, label(first), word.whole());
        word.name = word.end..word.end;
    }
    Ok(())
}

#[inline(always)]
fn features(
    text: &[u8],
    words: &mut Words,
    word: &mut Word,
    list: &mut RecordList,
) -> Result<(), String> {
    // The query comes last, because the cells of the fixed fields must come first.
    if let Some(query) = list.push_features(FEATURES, |list| pairs(text, words, word, list))? {
        let field = list.field(b"qid");
        list.push(field, Cell::Text(query));
    }
    Ok(())
}

/// Adds the features from `word` on, and returns the line's `qid`.
#[inline(always)]
fn pairs<'a>(
    text: &'a [u8],
    words: &mut Words,
    word: &mut Word,
    list: &mut RecordList,
) -> Result<Option<&'a [u8]>, String> {
    let mut query = None;
    loop {
        let name = &text[word.name.clone()];
        let long = || !name.is_empty() && name.iter().all(u8::is_ascii_digit);
        let indexed = cells::digits(name).is_some() || long();
        let spelled = word.value(text);
        match if spelled == Some(b"1") { Some(1.0) } else { spelled.and_then(value) } {
            Some(value) if indexed && word.stop != b'|' => {
                list.add_feature(word.name.clone(), value)
            }
            Some(_) if name == b"qid" => query = spelled,
            _ if name.starts_with(b"#") => return Ok(query),
            _ if word.whole().is_empty() && word.stop != b'|' => {}
            _ => {
                let found = &text[word.name.start..word.end + usize::from(word.stop == b'|')];
                return Err(format!("expected index:value, but found {}", excerpt(found)));
            }
        }
        if word.stop == b'\n' {
            return Ok(query);
        }
        *word = words.next();
    }
}
