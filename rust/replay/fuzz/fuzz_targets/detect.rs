#![no_main]

use onepass_replay::source::Options;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [choice, bytes @ ..] = data else { return };
    let pick = |shift: u8| [None, None, Some(false), Some(true)][usize::from(choice >> shift & 3)];
    let options = Options {
        header: pick(0),
        quotes: pick(2),
        separator: pick(4).map(|spaced| if spaced { ' ' } else { ';' }),
        skip_lines: u64::from(choice >> 7),
        expected: vec!["y".into()],
        ..Options::default()
    };
    onepass_fuzz::read(bytes, options);
});
