#![no_main]

use lurkt_fuzz::service;

libfuzzer_sys::fuzz_target!(init: lurkt_fuzz::plant("service", service::seeds), |bytes: &[u8]| service::run(bytes));
