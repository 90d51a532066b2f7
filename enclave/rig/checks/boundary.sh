# Holds both sides of the ECALL to the EDL and to Intel's headers. Sourced by ../../check.

same_as_edl() {
    local source=src/ecall.rs host=../crates/lurkt-host/src/sgx/runtime.rs
    diff <(derive parameters "$1") \
        <(sed -n '/fn lurkt_ecall($/,/{$/{/fn /d; s/^[ )]*//; s/ {$//; p}' "$source") &&
        diff <(derive fields "$1") <(sed -n '/^struct Arguments {$/,/^}/s/^    //p' "$host")
}

check_edl() {
    same_as_edl "$edl"
    sed 's/uint32_t worker/uint64_t worker/' "$edl" >"$scratch/wider.edl"
    must_fail 'worker: u64' same_as_edl "$scratch/wider.edl"
    sed 's/\[out\]/[user_check]/' "$edl" >"$scratch/unchecked.edl"
    must_fail 'must be copied' derive header "$scratch/unchecked.edl"
}

same_as_teaclave() {
    rustc --edition 2024 --crate-type lib --emit metadata --out-dir "$scratch" \
        -L target/release/deps --extern sgx_types="$sgx_types" "$1"
}

check_teaclave() {
    sgx_types=$(cargo build --locked --release --message-format json |
        grep -o '[^"]*/libsgx_types-[^/"]*\.rlib')
    compile -o "$scratch/layout" rig/checks/layout.c
    "$scratch/layout" >"$scratch/layout.rs"
    same_as_teaclave "$scratch/layout.rs"
    sed '/key_id/s/== /== 1 + /' "$scratch/layout.rs" >"$scratch/moved.rs"
    must_fail 'assertion failed: offset_of' same_as_teaclave "$scratch/moved.rs"
}

marshalling() { sed -n '/^typedef struct ms_/,/^}/p' "$1"; }

check_edger8r() {
    "$SGX_SDK/bin/x64/sgx_edger8r" --trusted-dir "$scratch" --untrusted-dir "$scratch" "$edl"
    marshalling "$out/ecall.h" | grep -q ms_retval
    diff <(marshalling "$out/ecall.h") <(marshalling "$scratch/lurkt_t.c")
    diff <(marshalling "$out/ecall.h") <(marshalling "$scratch/lurkt_u.c")
    grep -qxF "$(grep '^[a-z].* lurkt_ecall(' "$out/ecall.h")" "$scratch/lurkt_t.h"
}
