//! Vowpal Wabbit's text format:
//! `[label [weight [initial]]] [tag]|namespace[:scale] feature[:value] ... |namespace ...`.

use std::ops::Range;

use onepass_core::data::record_list::RecordList;
use onepass_core::data::records::Cell;

use super::words::{Word, Words};
use super::{is_pair, label, value, words_of};
use crate::source::block::Ledger;
use crate::source::positions::Positions;
use crate::source::{Roles, excerpt};

pub const ROLES: Roles = Roles {
    label: Some("label"),
    weight: Some("weight"),
    initial: Some("initial"),
    tag: Some("tag"),
    group: None,
    has_decisions: false,
};
const FIXED: [&[u8]; 4] = [b"label", b"weight", b"initial", b"tag"];
const TAG: usize = 3;

/// Whether a line looks like VW's, and not like a table with bars between its cells.
pub fn resembles(line: &[u8]) -> bool {
    let Some(bar) = memchr::memchr(b'|', line) else { return false };
    let (head, body) = line.split_at(bar);
    let (count, first) = (words_of(head).count(), words_of(head).next());
    let numeric = first.and_then(value).is_some();
    let labelled = count <= 4 && (numeric || first.is_none_or(|tag| tag[0] == b'\''));
    let spaced = body.contains(&b' ') && (head.is_empty() || head.contains(&b' '));
    (labelled && spaced) || (count <= 4 && words_of(body).filter(|w| is_pair(w)).count() >= 2)
}

pub fn parse(text: &[u8], marks: &mut Positions, list: &mut RecordList, ledger: &mut Ledger) {
    list.fix_fields(&FIXED);
    let mut parser = Parser::new(text, marks, list);
    let mut line = 0;
    while !parser.is_done() {
        if let Some(outcome) = parser.record() {
            ledger.close(parser.list, outcome, line);
        }
        parser.finish_line();
        line += 1;
    }
}

pub(super) struct Parser<'a> {
    pub text: &'a [u8],
    words: Words<'a>,
    /// The byte after the latest word.
    pub stop: u8,
    pub list: &'a mut RecordList,
    /// How many of the list's fields the format defines.
    fixed: usize,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a [u8], marks: &'a mut Positions, list: &'a mut RecordList) -> Self {
        let fixed = list.fixed_fields().len();
        Self { text, words: Words::new(text, marks), stop: b'\n', list, fixed }
    }

    pub fn is_done(&self) -> bool {
        self.words.is_done()
    }

    pub fn finish_line(&mut self) {
        self.words.finish_line(self.stop);
    }

    #[inline(always)]
    pub fn word(&mut self) -> Word {
        let word = self.words.next();
        self.stop = word.stop;
        word
    }

    /// Nothing for a blank line.
    #[inline(always)]
    fn record(&mut self) -> Option<Result<(), String>> {
        let mut head: [Range<usize>; 4] = Default::default();
        let mut count = 0;
        let mut tabbed = false;
        let mut touching = false;
        self.stop = b' ';
        while !matches!(self.stop, b'|' | b'\n') {
            let word = self.word();
            touching = !word.whole().is_empty();
            if touching {
                head[count.min(3)] = word.whole();
                count += 1;
            }
            // VW passes over whatever stands before the first tab, which would lose a label.
            tabbed |= self.stop == b'\t' && count > 0;
        }
        if self.stop == b'\n' {
            return (count > 0).then(|| Err("there is no | before the features".into()));
        }
        if tabbed {
            return Some(Err("there is a tab before the first |; use spaces there".into()));
        }
        let last = head[count.clamp(1, 4) - 1].clone();
        let quoted = count > 0 && self.text[last.start] == b'\'';
        if quoted || touching {
            count -= 1;
            let tag = last.start + usize::from(quoted)..last.end;
            self.list.push_span(TAG, Cell::Text(&[]), tag);
        }
        if count > 3 {
            return Some(Err(
                "more than a label, a weight and an initial prediction stand before \
                             the first |"
                    .into(),
            ));
        }
        for (field, word) in head.into_iter().take(count).enumerate() {
            let text = &self.text[word.clone()];
            if text.contains(&b':') {
                let found = excerpt(text);
                return Some(Err(format!(
                    "{found} is not a plain label, which is all that is read"
                )));
            }
            self.list.push_span(field, label(text), word);
        }
        Some(self.namespaces())
    }

    /// Reads the rest of a line, from its first bar.
    #[inline(always)]
    pub fn namespaces(&mut self) -> Result<(), String> {
        while self.stop == b'|' {
            self.namespace()?;
        }
        Ok(())
    }

    #[inline(always)]
    fn namespace(&mut self) -> Result<(), String> {
        let (text, word) = (self.text, self.word());
        let name = &text[word.name.clone()];
        let scale = match word.value(text).map(value) {
            None => 1.0,
            Some(Some(scale)) if scale.is_finite() && !name.is_empty() => scale,
            Some(_) => return Err(fault(&text[word.whole()], "a namespace and its scale")),
        };
        let field = match self.list.field(name) {
            // A namespace called "label" or "tag" keeps its bar.
            field if field < self.fixed => {
                self.list.field(&text[word.name.start - 1..word.name.end])
            }
            field => field,
        };
        if !matches!(self.stop, b'|' | b'\n') {
            let Self { words, stop, list, .. } = self;
            list.push_features(field, |list| features(text, words, stop, scale, list))?;
        }
        Ok(())
    }
}

/// Reads the features of a namespace, and sets `stop` to the byte after the last that it read.
#[inline(always)]
fn features(
    text: &[u8],
    words: &mut Words,
    stop: &mut u8,
    scale: f64,
    list: &mut RecordList,
) -> Result<(), String> {
    let mut unnamed = 0u32;
    loop {
        words.add_bare_features(list, scale);
        let word = words.next();
        *stop = word.stop;
        match word.value(text).map(|spelled| (spelled, value(spelled))) {
            None if word.name.is_empty() => {}
            None => list.add_feature(word.name, scale),
            Some(([], _)) => return Err(fault(&text[word.whole()], "a feature and its value")),
            Some((_, Some(value))) if word.name.is_empty() => {
                let name = list.keep(itoa::Buffer::new().format(unnamed).as_bytes());
                list.add_feature(name, value * scale);
                unnamed += 1;
            }
            Some((_, Some(value))) => list.add_feature(word.name, value * scale),
            // VW does not scale a feature whose value is a word.
            Some((_, None)) => list.add_feature(word.whole(), 1.0),
        }
        if matches!(*stop, b'|' | b'\n') {
            return Ok(());
        }
    }
}

#[cold]
fn fault(word: &[u8], expected: &str) -> String {
    format!("expected {expected}, but found {}", excerpt(word))
}
