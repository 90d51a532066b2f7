#![no_main]

use lurkt_fuzz::state;

libfuzzer_sys::fuzz_target!(init: lurkt_fuzz::plant("state", state::seeds), |bytes: &[u8]| state::run(bytes));
