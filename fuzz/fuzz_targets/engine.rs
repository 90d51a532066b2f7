#![no_main]

use lurkt_fuzz::engine;

libfuzzer_sys::fuzz_target!(init: lurkt_fuzz::plant("engine", engine::seeds), |bytes: &[u8]| engine::run(bytes));
