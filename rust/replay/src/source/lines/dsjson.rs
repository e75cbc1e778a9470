//! The JSON of Vowpal Wabbit's `--dsjson`: an event a line, whose context `c` holds its actions in
//! `_multi`. Both are read as any JSON record is.

use jiter::{Jiter, Peek};
use memchr::memmem;
use onepass_core::data::record_list::RecordList;

use super::decisions::{self, Action, Decision};
use super::json::{Fault, Parser};
use super::numbered_lines;
use crate::source::block::Ledger;
use crate::source::positions::Positions;

/// Whether the first of these lines of JSON is an event.
pub fn resembles(head: &[u8]) -> bool {
    let line = numbered_lines(head).next().map_or(head, |(line, _)| line);
    let has = |key: &str| memmem::find(line, key.as_bytes()).is_some();
    has("\"c\"") && has("\"_multi\"")
}

pub fn parse(text: &[u8], _: &mut Positions, list: &mut RecordList, ledger: &mut Ledger) {
    decisions::begin(list);
    let mut parser = Parser::new(text, list);
    parser.hides_private_keys = true;
    for (line, number) in numbered_lines(text) {
        let outcome = event(&mut parser, line).map_err(|Fault(cause)| cause);
        ledger.close_event(parser.list, outcome, number..number + 1);
    }
}

fn event(parser: &mut Parser, line: &[u8]) -> Result<(), Fault> {
    let mut json = Jiter::new(line).with_allow_inf_nan();
    expect(&mut json, Peek::Object, "the line is not a JSON object; write one event a line")?;
    let mut decision = Decision::default();
    let (mut position, mut from_one, mut is_skipped) = (None, None, false);
    let mut key = json.known_object()?;
    while let Some(name) = key {
        match name {
            "c" if decision.action_count == 0 => {
                decision.action_count = context(parser, &mut json, line)?;
            }
            "_label_cost" => decision.cost = number(&mut json, "_label_cost")?,
            "_label_probability" => decision.propensity = number(&mut json, "_label_probability")?,
            "_labelIndex" => position = number(&mut json, "_labelIndex")?,
            "_label_Action" => from_one = number(&mut json, "_label_Action")?,
            "pdrop" => decision.weight = number(&mut json, "pdrop")?.map(|p| 1.0 / (1.0 - p)),
            "_skipLearn" => is_skipped = json.next_bool()?,
            "EventId" => match json.peek()? {
                Peek::String => decision.id = Some(parser.locate(json.known_str()?.as_bytes())),
                peek if peek.is_num() => {
                    decision.id = Some(parser.locate(json.known_number_bytes(peek)?));
                }
                peek => json.known_skip(peek)?,
            },
            _ => json.next_skip()?,
        }
        key = json.next_key()?;
    }
    json.finish()?;
    if decision.action_count == 0 {
        return Err(no_actions());
    }
    // A fraction becomes a position that no action has.
    let position = position.or(from_one.map(|number| number - 1.0));
    decision.action =
        position.map(|at| Action::Position(if at.fract() == 0.0 { at as i64 } else { -1 }));
    decision.cost.take_if(|_| is_skipped);
    decision.write(parser.list);
    Ok(())
}

/// Reads the context and then its actions, and returns their number.
fn context(parser: &mut Parser, json: &mut Jiter, line: &[u8]) -> Result<usize, Fault> {
    expect(json, Peek::Object, "c is not a JSON object")?;
    parser.multi = None;
    parser.top_object(json)?;
    parser.list.end_record();
    let mut json =
        Jiter::new(&line[parser.multi.take().ok_or_else(no_actions)?..]).with_allow_inf_nan();
    expect(&mut json, Peek::Array, "_multi is not a list")?;
    let mut item = json.known_array()?;
    let mut count = 0;
    while item.is_some() {
        expect(&mut json, Peek::Object, "an action in _multi is not a JSON object")?;
        parser.top_object(&mut json)?;
        parser.list.end_record();
        count += 1;
        item = json.array_step()?;
    }
    if count == 0 { Err(no_actions()) } else { Ok(count) }
}

fn expect(json: &mut Jiter, kind: Peek, cause: &str) -> Result<(), Fault> {
    if json.peek()? == kind { Ok(()) } else { Err(Fault(cause.into())) }
}

fn number(json: &mut Jiter, key: &str) -> Result<Option<f64>, Fault> {
    match json.peek()? {
        Peek::Null => Ok(json.known_null().map(|()| None)?),
        peek if peek.is_num() => Ok(Some(json.known_float(peek)?)),
        _ => Err(Fault(format!("{key} is not a number"))),
    }
}

fn no_actions() -> Fault {
    Fault("the event has no actions; they go in c._multi".into())
}
