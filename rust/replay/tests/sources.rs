//! What only a source's own interface shows: blocks, positions, and the cells of each line.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use onepass_core::Result;
use onepass_core::data::records::{Cell, Records};
use onepass_core::encode::cells::word;
use onepass_replay::source::{Block, Input, Options, Position, Source, Step};
use onepass_replay::with_records;
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use tempfile::{NamedTempFile, TempPath};
use xxhash_rust::xxh3::xxh3_64;

/// Each record or bad row of a block as a line of text, and the position after the block.
type Described = (Vec<String>, Position);

fn read(inputs: Vec<Input>, start: Position) -> Result<Vec<Described>> {
    let mut source = Source::open(inputs, Options::default())?;
    source.resume(&start, &mut || false)?;
    let mut block = Block::default();
    let mut blocks = Vec::new();
    while source.read(&mut block)? != Step::End {
        block.parse()?;
        let records = (0..block.len()).map(|record| describe(&block, record));
        let bad_rows = block.bad_rows().iter().map(ToString::to_string);
        blocks.push((records.chain(bad_rows).collect(), block.end()));
    }
    Ok(blocks)
}

fn describe(block: &Block, record: usize) -> String {
    let mut text = format!("{}:", block.place(record).number);
    with_records!(block, records => records.visit(record, |field, cell| {
        text += &format!(" {}={}", records.fields()[field], word(cell));
        if let Cell::Feature { value, .. } = cell {
            text += &format!("*{value}");
        }
    }));
    text
}

fn joined(blocks: &[Described]) -> Vec<String> {
    blocks.iter().flat_map(|(records, _)| records.clone()).collect()
}

fn saved(content: impl AsRef<[u8]>) -> TempPath {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(content.as_ref()).unwrap();
    file.into_temp_path()
}

fn inputs(files: &[&TempPath]) -> Vec<Input> {
    files.iter().map(|file| Input::Path(PathBuf::from(file))).collect()
}

fn blocks_of(content: impl AsRef<[u8]>) -> Result<Vec<Described>> {
    read(inputs(&[&saved(content)]), Position::default())
}

fn long_table() -> String {
    (0..9000).fold("y,x\n".into(), |text, row| text + &format!("{},{row:040}\n", row % 2))
}

fn counts(len: i64) -> RecordBatch {
    let column: ArrayRef = Arc::new(Int64Array::from_iter_values(0..len));
    RecordBatch::try_from_iter([("x", column)]).unwrap()
}

fn frame(len: i64) -> Vec<Input> {
    vec![Input::Arrow(Box::new(std::iter::once(Ok(vec![counts(len)]))))]
}

fn assert_resumes_after_any_block(inputs: impl Fn() -> Vec<Input>) {
    let whole = read(inputs(), Position::default()).unwrap();
    assert!(whole.len() > 2);
    for done in (0..whole.len()).step_by(whole.len().div_ceil(8)) {
        let rest = read(inputs(), whole[done].1).unwrap();
        assert_eq!(joined(&rest), joined(&whole[done + 1..]));
    }
}

#[test]
fn files_resume_after_any_block() {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(long_table().as_bytes()).unwrap();
    let gzip = gzip.finish().unwrap();
    let [truncated, plain] = [saved(&gzip[..gzip.len() - 9]), saved(long_table())];
    assert_resumes_after_any_block(|| inputs(&[&truncated, &plain]));

    let sections = ["#Fields: a b\n", "1 2\n", "#Fields: b c a\n", "3 4 5\n"].concat().repeat(3);
    let utf16 = format!("\u{feff}{sections}");
    let log = saved(utf16.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    assert_resumes_after_any_block(|| inputs(&[&log]));
}

#[test]
fn frames_and_parquet_resume_after_any_block() {
    assert_resumes_after_any_block(|| frame(9000));

    let groups = WriterProperties::builder().set_max_row_group_row_count(Some(5000)).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), counts(0).schema(), Some(groups)).unwrap();
    writer.write(&counts(9000)).unwrap();
    let file = saved(writer.into_inner().unwrap());
    assert_resumes_after_any_block(|| inputs(&[&file]));
}

#[test]
fn a_changed_input_is_noticed() {
    let text = long_table();
    let position = blocks_of(&text).unwrap()[0].1;
    for changed in [&text.replacen("0077\n", "0078\n", 1), &(text.clone() + "1,2\n"), &text[..100]]
    {
        let error = read(inputs(&[&saved(changed)]), position).unwrap_err();
        assert!(error.to_string().contains("has changed"));
    }
    let position = read(frame(9), Position::default()).unwrap()[0].1;
    assert!(read(frame(8), position).is_err());
}

#[test]
fn a_file_that_shrinks_is_an_error_whether_or_not_it_is_open() {
    for shrinking in 0..2 {
        let files = [saved(long_table()), saved(long_table())];
        let mut source = Source::open(inputs(&files.each_ref()), Options::default()).unwrap();
        let mut block = Block::default();
        source.read(&mut block).unwrap();
        std::fs::write(&files[shrinking], "y,x\n1,2\n").unwrap();
        let mut steps = std::iter::repeat_with(|| source.read(&mut block));
        let last = steps.find(|step| !matches!(step, Ok(Step::Chunk))).unwrap();
        assert!(last.unwrap_err().to_string().contains("shrank"));
    }
}

#[test]
fn blocks_of_short_rows_are_bounded_and_know_their_lines() {
    let blocks = blocks_of("y,x\n".to_owned() + &"1,\"\n\"\n0,2\n".repeat(9000)).unwrap();
    assert!(blocks.iter().all(|(records, _)| records.len() <= 4096));
    let expected = (4..27_002).step_by(3).map(|line| format!("{line}: y=0 x=2"));
    assert!(joined(&blocks).into_iter().skip(1).step_by(2).eq(expected));
}

#[test]
fn the_parts_of_a_vw_line() {
    let blocks = blocks_of("-1 2 0.5 'row|a:2 x y:1.5 | z |label w\n| z\n").unwrap();
    let first = "1: tag=row label=-1 weight=2 initial=0.5 a=x*2 a=y*3 =z*1 |label=w*1";
    assert_eq!(joined(&blocks), [first, "2: =z*1"]);
}

#[test]
fn mutated_files_never_crash_a_reader() {
    let seeds = [
        "y;x\n1;\"a\n\"\"b\"\n0;1.234,5\n",
        "\"x\" \"y\"\n\"1\" \"a \\\"b\\\"\" 2\n",
        "1 2 't|a:2 b:1 :3 | c\n",
        "1 qid:1 2:3 # c\n",
        "{\"a\":1,\"b\":\"c\",\"d\":{\"e\":[null,\"\\n\"]}}\n{\"a\": true}\n",
        "#Fields: a b\n1 \"c d\"\n- 2\n",
        "@attribute a real\n@attribute 'b c' {d,e}\n@data\n1,'d'\n{1 e}\n",
    ];
    let marks = b"\",;:|{}[\\ \t\r\n#%'1\xff";
    let mut draws = (0u64..).map(|count| xxh3_64(&count.to_le_bytes()) as usize);
    let mut below = |limit: usize| draws.next().unwrap() % limit;
    for _ in 0..3000 {
        let mut bytes = seeds[below(seeds.len())].repeat(1 + below(5)).into_bytes();
        for _ in 0..=below(5) {
            let at = below(bytes.len());
            bytes.splice(at..at + below(2), [0; 2].map(|_| marks[below(marks.len())]));
        }
        let line_breaks = bytes.iter().filter(|byte| b"\n\r".contains(byte)).count();
        assert!(joined(&blocks_of(&bytes).unwrap_or_default()).len() <= line_breaks + 1);
    }
}
