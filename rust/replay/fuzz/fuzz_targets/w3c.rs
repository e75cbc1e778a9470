#![no_main]

use onepass_replay::source::Options;

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let header = b"#Version: 1.0\n#Fields: date time cs-uri\n2024-01-01 00:00:01 /a\n";
    onepass_fuzz::read(&[header, body].concat(), Options::default());
});
