#![no_main]

use onepass_replay::source::Format;

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    onepass_fuzz::check_shifted(Format::Dsjson, "{\"c\":{\"_multi\":[{}]}}\n", body);
});
