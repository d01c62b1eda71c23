#![no_main]

use eksfix_fuzz::formats::user_data;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = user_data::read(bytes);
});
