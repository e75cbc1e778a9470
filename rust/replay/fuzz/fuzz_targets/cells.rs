//! Numbers, amounts, times, categories and words: a table gives the rows that a list of its cells does.

#![no_main]

use onepass_core::data::record_list::RecordList;
use onepass_core::data::records::Records;
use onepass_core::data::rows::Row;
use onepass_core::encode::{Encoded, Encoder, EncoderSettings};
use onepass_core::learn::settings::Layout;
use onepass_replay::source::{Format, Options};
use onepass_replay::with_records;

const LEAD: &str = "1.5,abc,2024-05-31 14:00,it has some words in it\n";

fn entries(encoder: &Encoder, records: &impl Records) -> Vec<Vec<(u32, u32)>> {
    let mut encoded = Encoded::default();
    encoder.transform(records, &mut encoded);
    let sorted = |record| {
        let Row::Sparse32(row) = encoded.rows().row(record) else { panic!("not sparse") };
        let values = row.values.iter().map(|value| value.to_bits());
        let mut entries = Vec::from_iter(row.indices.iter().copied().zip(values));
        entries.sort_unstable();
        entries
    };
    (0..records.len()).map(sorted).collect()
}

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let mut bytes = format!("number,category,time,text\n{}", LEAD.repeat(10)).into_bytes();
    for cell in body.split(|&byte| byte == b'\n') {
        bytes.extend([[cell; 4].join(&b','), vec![b'\n']].concat());
    }
    let settings = EncoderSettings { text: vec!["text".into()], ..EncoderSettings::default() };
    let mut encoder = Encoder::new(settings, Layout::Hashed).unwrap();
    let options = Options { format: Some(Format::Csv), ..Options::default() };
    onepass_fuzz::each_block(&bytes, options, |block| {
        with_records!(block, table => {
            if !encoder.is_started() {
                encoder.start(table).unwrap();
                encoder.learn(table, &mut Encoded::default(), None);
            }
            let mut list = RecordList::default();
            list.extend_from(table, 0..table.len(), usize::MAX);
            assert_eq!(entries(&encoder, table), entries(&encoder, &list));
        })
    });
});
