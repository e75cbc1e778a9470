#![no_main]

use onepass_replay::source::Format;

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    // The lead fills the first chunk, so it alone settles the dialect.
    onepass_fuzz::check_shifted(
        Format::Csv,
        &format!("a,b,c\n{}", "1,x,a long enough cell\n".repeat(20)),
        body,
    );
});
