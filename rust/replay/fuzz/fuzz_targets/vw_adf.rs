#![no_main]

use onepass_replay::source::Format;

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    onepass_fuzz::check_shifted(Format::VwAdf, "shared | a\n0:1:0.5 | b\n\n", body);
});
