//! What holds for a whole file or frame, and so for every block of it.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use arrow_array::RecordBatch;
use onepass_core::Result;
use onepass_core::data::records::Origin;
use onepass_core::encode::day_order::DayOrder;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::block::{Block, Place, Work};
use super::layout::Layout;
use super::{Context, Encoding, Input, Options, Source, Step};
use crate::with_records;

/// How many rows are searched for a date that tells the day from the month. A sorted log may take
/// twelve days to reach one.
const SEARCHED_ROWS: usize = 10_000_000;
/// The same if the caller has named the order, to which the search then only makes exceptions.
const CHECKED_ROWS: usize = 10_000;

/// A way to read an input again from its start, wherever its reader stands.
pub(super) enum Start {
    File(PathBuf),
    Frame(Vec<RecordBatch>),
    /// The first chunk of a pipe.
    Chunk(Layout, Vec<u8>),
}

pub(super) struct WholeInput {
    start: Start,
    options: Arc<Options>,
    optional: Option<(usize, usize)>,
    index: Vec<String>,
    /// By column. Few inputs have dates that leave a doubt, so each is searched on demand.
    day_first: Mutex<FxHashMap<String, Arc<OnceLock<Option<bool>>>>>,
}

impl WholeInput {
    /// `index` has the columns that only name the rows. Those that the caller names are like any.
    pub fn origin(start: Start, mut index: Vec<String>, context: &mut Context) -> Arc<dyn Origin> {
        index.retain(|name| !context.options.expected.contains(name));
        for name in &index {
            context.note(format!("{name:?} names the rows, so it is not taken as a new feature"));
        }
        index.extend(context.roles.and_then(|roles| roles.group).map(str::to_owned));
        let options = context.options.clone();
        Arc::new(Self {
            start,
            options,
            optional: context.optional,
            index,
            day_first: Mutex::default(),
        })
    }

    fn search(&self, column: &str) -> Result<DayOrder> {
        let order_in = |block: &mut Block| {
            block.load()?;
            let order = |field| with_records!(block, records => DayOrder::of(records, field));
            Ok(block.field(column).map_or(DayOrder::Unclear, order))
        };
        let mut block = Block::default();
        let input = match &self.start {
            Start::File(path) => Input::Path(path.clone()),
            Start::Frame(batches) => Input::Arrow(Box::new(std::iter::once(Ok(batches.clone())))),
            Start::Chunk(layout, text) => {
                let (layout, len) = (layout.clone(), text.len());
                block
                    .begin(Place::default(), Work::Text { layout, len, encoding: Encoding::Bytes });
                block.chunk.clone_from(text);
                return order_in(&mut block);
            }
        };
        let mut source = Source::open(vec![input], self.options.clone())?;
        source.context.optional = self.optional;
        let wanted = column.to_owned();
        source.select(move |name| name == wanted);
        let mut rows = if self.options.day_first.is_some() { CHECKED_ROWS } else { SEARCHED_ROWS };
        let mut order = DayOrder::Unclear;
        while order == DayOrder::Unclear && rows > 0 && source.read(&mut block)? != Step::End {
            order = order_in(&mut block)?;
            rows = rows.saturating_sub(block.len());
        }
        Ok(order)
    }
}

impl Origin for WholeInput {
    fn is_index(&self, column: &str) -> bool {
        self.index.iter().any(|name| name == column)
    }

    fn day_first(&self, column: &str) -> Option<bool> {
        let known = self.day_first.lock().entry(column.to_owned()).or_default().clone();
        // The input's own reader reports any fault that the search meets.
        *known.get_or_init(|| {
            self.search(column).ok().and_then(DayOrder::day_first).or(self.options.day_first)
        })
    }
}
