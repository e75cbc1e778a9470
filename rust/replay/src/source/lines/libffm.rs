//! libffm's format: `label field:index:value ... [# comment]`. Each field is a namespace.

use onepass_core::data::record_list::RecordList;
use onepass_core::data::records::Cell;

use super::words::{Word, Words};
use super::{libsvm, value, words_of};
use crate::source::block::Ledger;
use crate::source::excerpt;
use crate::source::positions::Positions;

/// Whether a line that is no comment looks like libffm's, and has a feature.
pub fn resembles(line: &[u8]) -> bool {
    let mut words = words_of(line).take_while(|word| word[0] != b'#').peekable();
    let is_triple =
        |word: &[u8]| after_number(word).and_then(|(_, rest)| index_and_value(rest)).is_some();
    words.next().and_then(value).is_some()
        && words.peek().is_some()
        && words.take(20).all(is_triple)
}

pub fn parse(text: &[u8], marks: &mut Positions, list: &mut RecordList, ledger: &mut Ledger) {
    list.fix_fields(&[b"label"]);
    libsvm::each_line(text, marks, list, ledger, features);
}

#[inline(always)]
fn features(
    text: &[u8],
    words: &mut Words,
    word: &mut Word,
    list: &mut RecordList,
) -> Result<(), String> {
    loop {
        let field = &text[word.name.clone()];
        let is_numbered = !field.is_empty() && field.iter().all(u8::is_ascii_digit);
        match word.value(text).and_then(index_and_value) {
            Some((digits, value)) if is_numbered && word.stop != b'|' => {
                let field = list.field(field);
                let index = word.name.end + 1..word.name.end + 1 + digits;
                list.push_span(field, Cell::Feature { name: &[], value }, index);
            }
            _ if field.starts_with(b"#") => return Ok(()),
            _ if word.whole().is_empty() && word.stop != b'|' => {}
            _ => {
                let found = &text[word.name.start..word.end + usize::from(word.stop == b'|')];
                return Err(format!("expected field:index:value, but found {}", excerpt(found)));
            }
        }
        if word.stop == b'\n' {
            return Ok(());
        }
        *word = words.next();
    }
}

/// The number of digits in the index of `index:value`, and the value.
#[inline(always)]
fn index_and_value(text: &[u8]) -> Option<(usize, f64)> {
    let (digits, spelled) = after_number(text)?;
    Some((digits, if spelled == b"1" { 1.0 } else { value(spelled)? }))
}

/// For text that starts with digits and a colon, how many they are and what follows.
#[inline(always)]
fn after_number(text: &[u8]) -> Option<(usize, &[u8])> {
    let digits = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    Some((digits, text[digits..].strip_prefix(b":").filter(|_| digits > 0)?))
}
