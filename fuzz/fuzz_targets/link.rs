#![no_main]

use lurkt_fuzz::link;

libfuzzer_sys::fuzz_target!(init: lurkt_fuzz::plant("link", link::seeds), |bytes: &[u8]| link::run(bytes));
