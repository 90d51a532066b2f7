//! Lets ModSecurity see the functions in `src/waf/pcre.rs`.

fn main() {
    if std::env::var_os("CARGO_FEATURE_WAF").is_some() {
        for name in ["pcre2_match_8", "pcre2_jit_match_8"] {
            println!("cargo::rustc-link-arg-bins=-Wl,--export-dynamic-symbol={name}");
        }
    }
    println!("cargo::rerun-if-changed=build.rs");
}
