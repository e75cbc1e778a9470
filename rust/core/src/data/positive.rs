//! Which of two classes is the positive one: the event, such as a click, a fraud or a fault.

use std::cmp::Ordering;

use super::label::Label;

/// Words that name the two answers to a question, negative first. Their case does not matter.
pub const ANSWERS: [[&str; 2]; 9] = [
    ["no", "yes"],
    ["n", "y"],
    ["f", "t"],
    ["down", "up"],
    ["off", "on"],
    ["negative", "positive"],
    ["neg", "pos"],
    ["ham", "spam"],
    ["good", "bad"],
];

/// Names of events. Those of five bytes or more also stand for the words that start so.
const EVENTS: &str = "yes true positiv abus alarm alert anomal attack bad betrug bot bought buy \
    cancel churn clic click conversion convert default defect disease error fake fault fraud \
    intrusion klick malicious malign malware outlier phish purchas scam sick spam suspicious \
    toxic клик мошен спам 不正 不良 异常 異常 欺诈 流失 点击";
/// Names of the usual state of things.
const NON_EVENTS: &str = "authentic benign clean fine genuine good ham healthy inlier legit \
    legitimate negative normal normale ok okay other regular retained safe stay stayed valid \
    норма 合格 正常";
/// Words that deny the rest of a label, or are a denial by themselves.
const NEGATIONS: &str = "no not non none never without didn didnt false falsch falso faux ei geen \
    hayır kein keine không nao não ne nee nei nein nej nem nicht nie niet nu ohne pas sans sem \
    senza sin tidak без не нет ні όχι لا नहीं いいえ 아니오 아니요";
/// What denies a word when it is joined to the front, as in `nonfraud`.
const PREFIXES: &str = "no not non un in im il ir ab dis ne nicht не 미 불 비";
/// The same in scripts without spaces, whatever the word: at its front, and at its end.
const DENIAL_MARKS: [&str; 2] = ["不 否 未 无 無 没 沒 非 ไม่", "なし ない 無し"];

/// The position of the event in a `pair` of classes that have so many `rows`: the one that the
/// words point to, or else one with under two fifths of the rows, or else the larger.
pub fn event(pair: [&Label; 2], rows: [u64; 2]) -> usize {
    let [Label::Text(first), Label::Text(second)] = pair else { return larger(pair) };
    let rare = || (0..2).find(|&side| 5 * rows[side] < 2 * (rows[0] + rows[1]));
    by_words([first, second]).or_else(rare).unwrap_or_else(|| larger(pair))
}

/// The position of the larger class. Well-known answers are compared without their case.
pub fn larger(pair: [&Label; 2]) -> usize {
    let lowered = pair.map(|label| label.to_string().to_lowercase());
    match answer([&lowered[0], &lowered[1]]) {
        Some(_) => usize::from(lowered[1] > lowered[0]),
        None => usize::from(pair[1] > pair[0]),
    }
}

/// Whether a class is known to be an event, whichever the other is.
pub fn is_event(label: &Label) -> bool {
    matches!(label, Label::Text(text) if leaning(&words(text)) == Ordering::Greater)
}

/// Whether a word is an event, or the positive one of two well-known answers.
pub fn is_affirmative(word: &str) -> bool {
    ANSWERS.iter().any(|[_, positive]| positive.eq_ignore_ascii_case(word))
        || leaning(&words(word)) == Ordering::Greater
}

fn answer(pair: [&str; 2]) -> Option<usize> {
    (0..2).find(|&side| ANSWERS.contains(&[pair[1 - side], pair[side]]))
}

fn by_words(pair: [&str; 2]) -> Option<usize> {
    let words = pair.map(words);
    let joined = words.each_ref().map(|words| words.concat());
    let is_denied = |&side: &usize| {
        joined[1 - side].strip_suffix(&joined[side]).is_some_and(|start| has(PREFIXES, start))
    };
    if let Some(side) = answer([&joined[0], &joined[1]]) {
        return Some(side);
    }
    let leanings = words.each_ref().map(|words| leaning(words));
    match (0..2).find(is_denied) {
        Some(side) if leanings[side] == Ordering::Less => Some(1 - side),
        Some(side) => Some(side),
        None => (0..2).find(|&side| leanings[side] > leanings[1 - side]),
    }
}

/// `Greater` for an event, `Less` for the lack of one, and `Equal` if the words do not tell.
fn leaning(words: &[String]) -> Ordering {
    let names_event = |word: &String| {
        list(EVENTS).any(|stem| word == stem || stem.len() >= 5 && word.starts_with(stem))
    };
    let is_marked = |word: &String| {
        list(DENIAL_MARKS[0]).any(|mark| word.starts_with(mark) && !names_event(word))
            || list(DENIAL_MARKS[1]).any(|mark| word.ends_with(mark))
    };
    let denied = words.iter().any(|word| has(NEGATIONS, word) || is_marked(word));
    let usual = words.iter().any(|word| has(NON_EVENTS, word));
    match (denied, usual) {
        (true, true) => Ordering::Greater,
        (true, false) | (false, true) => Ordering::Less,
        (false, false) if words.iter().any(names_event) => Ordering::Greater,
        (false, false) => Ordering::Equal,
    }
}

/// The words of `no_click`, `No Click` or `NoClick`, in lower case.
fn words(label: &str) -> Vec<String> {
    let mut spaced = String::new();
    for letter in label.chars() {
        if letter.is_uppercase() && spaced.ends_with(char::is_lowercase) {
            spaced.push(' ');
        }
        spaced.push(if letter.is_ascii_punctuation() { ' ' } else { letter });
    }
    list(&spaced).map(str::to_lowercase).collect()
}

fn list(words: &str) -> impl Iterator<Item = &str> {
    words.split_whitespace()
}

fn has(words: &str, word: &str) -> bool {
    list(words).any(|listed| listed == word)
}
