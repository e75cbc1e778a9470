#![no_main]

use onepass_replay::source::Options;

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let header = b"@relation r\n@attribute a numeric\n@attribute 'b c' {x,'y z'}\n";
    onepass_fuzz::read(&[header, &b"@data\n"[..], body].concat(), Options::default());
    onepass_fuzz::read(&[header, body, b"\n@data\n1,x\n"].concat(), Options::default());
});
