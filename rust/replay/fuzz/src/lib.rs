//! What the fuzz targets share.

use std::io::Write;

use onepass_core::data::records::Records;
use onepass_replay::source::{Block, Format, Input, Options, Source, Step};
use onepass_replay::with_records;

/// Hands `take` each parsed block of `bytes`; nothing if a source refuses them.
pub fn each_block(bytes: &[u8], options: Options, mut take: impl FnMut(&Block)) -> Option<()> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    let mut source = Source::open(vec![Input::Path(file.path().into())], options).ok()?;
    let mut block = Block::default();
    while source.read(&mut block).ok()? != Step::End {
        block.parse().ok()?;
        take(&block);
    }
    Some(())
}

/// Everything that a source says about `bytes`, by line; nothing if it refuses them.
pub fn read(bytes: &[u8], options: Options) -> Option<Vec<(u64, String)>> {
    let mut found = Vec::new();
    each_block(bytes, options, |block| {
        for record in 0..block.len() {
            let line = block.place(record).number;
            with_records!(block, records => records.visit(record, |field, cell| {
                found.push((line, format!("{} {cell:?}", records.fields()[field])));
            }));
        }
        found.extend(block.bad_rows().iter().map(|bad| (bad.place.number, bad.cause.clone())));
    })?;
    found.sort_by_key(|&(line, _)| line);
    Some(found)
}

/// Checks that `body` reads the same after `lead`, wherever chunks and vectors happen to end.
pub fn check_shifted(format: Format, lead: &str, body: &[u8]) {
    let shifted = |blank_lines: usize| {
        let bytes = [lead.as_bytes(), &vec![b'\n'; blank_lines], body].concat();
        let options = Options { format: Some(format), ..Options::default() };
        let unshift = |(line, said): (u64, _)| (line.saturating_sub(blank_lines as u64), said);
        let found = read(&bytes, options).unwrap().into_iter().map(unshift);
        found.filter(|&(line, _)| line > lead.lines().count() as u64).collect::<Vec<_>>()
    };
    assert_eq!(shifted(0), shifted(1 + body.len() % 199));
}
