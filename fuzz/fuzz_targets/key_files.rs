#![no_main]

use lurkt_fuzz::key_files;

libfuzzer_sys::fuzz_target!(init: lurkt_fuzz::plant("key_files", key_files::seeds), |bytes: &[u8]| key_files::run(bytes));
