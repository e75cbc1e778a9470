//! Splitting text into words.

use std::cell::RefCell;
use std::ops::Range;

/// The longest run of words that can make a feature.
pub(super) const MAX_NGRAMS: usize = 8;

/// A run of letters and digits, or one character of a script that is written without spaces.
pub(super) struct Word<'a> {
    pub span: Range<usize>,
    pub lowered: &'a [u8],
    /// How many such words it usually takes to mean something: 1 in a script with spaces.
    pub shortest_phrase: usize,
}

/// For a character of a script without spaces, the usual length of that script's words.
pub(super) fn unspaced_word_length(letter: char) -> Option<usize> {
    match letter {
        // Thai, Lao, Myanmar and Khmer.
        '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}' => Some(3),
        // Kana and Han.
        '\u{3041}'..='\u{30ff}'
        | '\u{3400}'..='\u{9fff}'
        | '\u{f900}'..='\u{faff}'
        | '\u{ff66}'..='\u{ff9f}'
        | '\u{20000}'..='\u{323af}' => Some(2),
        _ => None,
    }
}

/// Visits the words of `text` in order. Bytes that are not UTF-8 count as letters.
#[inline]
pub(super) fn each(text: &[u8], splits_unspaced: bool, mut visit: impl FnMut(Word)) {
    thread_local!(static LOWERED: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });
    let mut lowered = LOWERED.take();
    let mut finish = |span: Range<usize>, lowered: &mut Vec<u8>, shortest_phrase| {
        if !lowered.is_empty() {
            visit(Word { span, lowered, shortest_phrase });
            lowered.clear();
        }
    };
    let (mut start, mut at) = (0, 0);
    for chunk in text.utf8_chunks() {
        for letter in chunk.valid().chars() {
            let end = at + letter.len_utf8();
            let unspaced = || unspaced_word_length(letter).filter(|_| splits_unspaced);
            if letter.is_ascii_alphanumeric() {
                lowered.push(letter.to_ascii_lowercase() as u8);
            } else if !letter.is_ascii() && letter.is_alphanumeric() && unspaced().is_none() {
                for lower in letter.to_lowercase() {
                    lowered.extend(lower.encode_utf8(&mut [0; 4]).bytes());
                }
            } else {
                finish(start..at, &mut lowered, 1);
                if let Some(length) = unspaced() {
                    lowered.extend(&text[at..end]);
                    finish(at..end, &mut lowered, length);
                }
                start = end;
            }
            at = end;
        }
        lowered.extend(chunk.invalid());
        at += chunk.invalid().len();
    }
    finish(start..at, &mut lowered, 1);
    LOWERED.set(lowered);
}
