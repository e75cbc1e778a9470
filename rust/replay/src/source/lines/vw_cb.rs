//! Vowpal Wabbit's text for contextual bandits, whose label is `action:cost:probability`.
//!
//! For `--cb` an event is a line, which may list the other actions that were available. For
//! `--cb_adf` it is a paragraph: perhaps a `shared` line, and then a line for each action.

use std::ops::Range;

use memchr::{memchr, memrchr};
use onepass_core::data::record_list::RecordList;
use onepass_core::data::records::Cell;
use onepass_core::model::bandit::ACTION_COLUMN;

use super::decisions::{self, Action, Decision};
use super::vw::Parser;
use super::{value, words_of};
use crate::source::block::Ledger;
use crate::source::positions::Positions;
use crate::source::{Format, excerpt};

const SHARED: &[u8] = b"shared";

/// The format of a file that starts with the lines `head`, if its first label is a bandit's.
pub fn format_of(head: &[u8]) -> Option<Format> {
    let is_logged = |word: &[u8]| match word.split(|&byte| byte == b':').collect::<Vec<_>>()[..] {
        // A time of day has two digits of seconds.
        [_, cost, p] if p.len() != 2 || p.contains(&b'.') => {
            value(cost).is_some() && value(p).is_some_and(|p| p <= 1.0)
        }
        _ => false,
    };
    let [mut is_shared, mut is_bandit, mut has_unlabelled, mut has_several, mut is_labelled] =
        [false; 5];
    for line in head.split(|&byte| byte == b'\n') {
        if line.trim_ascii().is_empty() {
            is_labelled = false;
            continue;
        }
        let Some(bar) = memchr(b'|', line).or(is_bandit.then_some(0)) else { break };
        let mut words = words_of(&line[..bar]).filter(|word| word[0] != b'\'');
        match words.clone().next() {
            Some(SHARED) => is_shared = true,
            _ if words.any(is_logged) => {
                has_several |= is_labelled;
                (is_bandit, is_labelled) = (true, true);
            }
            Some(word) if !is_bandit && !is_shared && value(word).is_some() => break,
            _ => has_unlabelled = true,
        }
    }
    let has_paragraphs = is_shared || (has_unlabelled && !has_several);
    is_bandit.then_some(if has_paragraphs { Format::VwAdf } else { Format::VwCb })
}

/// How many bytes of `lines` are paragraphs that a blank line has ended.
pub fn whole_paragraphs(mut lines: &[u8]) -> usize {
    while let [rest @ .., _] = lines {
        let start = memrchr(b'\n', rest).map_or(0, |end| end + 1);
        if rest[start..].trim_ascii().is_empty() {
            break;
        }
        lines = &lines[..start];
    }
    lines.len()
}

/// One line at a time, with what stands before its first bar.
struct Lines<'a> {
    parser: Parser<'a>,
    /// Without the tag.
    words: Vec<Range<usize>>,
    tag: Option<Range<usize>>,
}

impl<'a> Lines<'a> {
    fn new(text: &'a [u8], marks: &'a mut Positions, list: &'a mut RecordList) -> Self {
        decisions::begin(list);
        Self { parser: Parser::new(text, marks, list), words: Vec::new(), tag: None }
    }

    /// Reads a line as a record, or nothing if it is blank. Where a `shared` line is due, any other
    /// comes after an empty context.
    #[inline]
    fn next(&mut self, is_shared_due: bool) -> Option<Result<(), String>> {
        let Self { parser, words, tag } = self;
        let mut touching = false;
        words.clear();
        parser.stop = b' ';
        while !matches!(parser.stop, b'|' | b'\n') {
            let word = parser.word().whole();
            touching = !word.is_empty();
            words.extend(touching.then_some(word));
        }
        if parser.stop == b'\n' {
            return (!words.is_empty()).then(|| Err("there is no | before the features".into()));
        }
        let text = parser.text;
        let is_quoted = |word: &Range<usize>| text[word.start] == b'\'';
        // VW takes any word that touches the bar for a tag, which would lose a label.
        let is_label = |word: &[u8]| word == SHARED || word.contains(&b':');
        *tag = words
            .pop_if(|last| is_quoted(last) || (touching && !is_label(&text[last.clone()])))
            .map(|word| word.start + usize::from(is_quoted(&word))..word.end);
        if is_shared_due && words.first().is_none_or(|first| text[first.clone()] != *SHARED) {
            parser.list.end_record();
        }
        let outcome = parser.namespaces();
        parser.finish_line();
        parser.list.end_record();
        Some(outcome)
    }

    /// Reads `action:cost:probability` into `decision`, and returns where the action lies.
    fn label(&self, word: Range<usize>, decision: &mut Decision) -> Result<Range<usize>, String> {
        let text = &self.parser.text[word.clone()];
        let mut parts = text.split(|&byte| byte == b':');
        let action = parts.next().unwrap_or_default();
        let (Some(Some(cost)), Some(Some(propensity)), None) =
            (parts.next().map(value), parts.next().map(value), parts.next())
        else {
            return Err(format!("expected action:cost:probability, but found {}", excerpt(text)));
        };
        if decision.cost.is_some() {
            return Err("the event has more than one action with a cost".into());
        }
        (decision.cost, decision.propensity) = (Some(cost), Some(propensity));
        Ok(word.start..word.start + action.len())
    }

    /// Ends an event for `--cb`, whose line has been read.
    fn end_line(&mut self) -> Result<(), String> {
        let mut decision = Decision { id: self.tag.take(), ..Decision::default() };
        let is_listing = self.words.len() > 1;
        for (position, mut word) in (0..).zip(self.words.iter().cloned()) {
            if self.parser.text[word.clone()].contains(&b':') {
                word = self.label(word, &mut decision)?;
                let named = Action::Named(word.clone());
                decision.action = Some(if is_listing { Action::Position(position) } else { named });
            }
            if is_listing {
                let field = self.parser.list.field(ACTION_COLUMN.as_bytes());
                self.parser.list.push_span(field, Cell::Text(&[]), word);
                self.parser.list.end_record();
                decision.action_count += 1;
            }
        }
        decision.write(self.parser.list);
        Ok(())
    }

    /// Takes a line of a paragraph that has been read.
    fn add_to(&mut self, decision: &mut Decision, is_first: bool) -> Result<(), String> {
        decision.id = decision.id.take().or(self.tag.take());
        match &self.words[..] {
            [first, ..] if self.parser.text[first.clone()] == *SHARED => {
                let cause = "a shared line must be the first of its event, after a blank one";
                return if is_first { Ok(()) } else { Err(cause.into()) };
            }
            [] => {}
            [label] => {
                self.label(label.clone(), decision)?;
                decision.action = Some(Action::Position(decision.action_count as i64));
            }
            _ => return Err("more than a label and a tag stand before the first |".into()),
        }
        decision.action_count += 1;
        Ok(())
    }
}

/// The text of `--cb`.
pub fn parse_lines(text: &[u8], marks: &mut Positions, list: &mut RecordList, ledger: &mut Ledger) {
    let mut lines = Lines::new(text, marks, list);
    let mut line = 0;
    while !lines.parser.is_done() {
        if let Some(outcome) = lines.next(false) {
            let outcome = outcome.and_then(|()| lines.end_line());
            ledger.close_event(lines.parser.list, outcome, line..line + 1);
        }
        line += 1;
    }
}

/// The text of `--cb_adf`.
pub fn parse_paragraphs(
    text: &[u8],
    marks: &mut Positions,
    list: &mut RecordList,
    ledger: &mut Ledger,
) {
    let mut lines = Lines::new(text, marks, list);
    let mut first = 0;
    while !lines.parser.is_done() {
        let (mut decision, mut outcome, mut end) = (Decision::default(), Ok(()), first);
        while let Some(read) = lines.next(end == first) {
            outcome = outcome.and(read).and_then(|()| lines.add_to(&mut decision, end == first));
            end += 1;
        }
        if end > first {
            if decision.action_count == 0 {
                outcome = outcome.and(Err("the event has no actions".into()));
            }
            decision.write(lines.parser.list);
            ledger.close_event(lines.parser.list, outcome, first..end);
        }
        first = end + 1;
    }
}
