# Builds the rig and the double into $out. Sourced by ../check.

archive=target/release/liblurkt_enclave.a
edl=sgx/lurkt.edl

compile() {
    "${CC:-cc}" -std=gnu2x -O2 -Wall -Wextra -Werror -fno-strict-aliasing -DRIG_THREADS=4 \
        -I"$out" -isystem "$headers" "$@"
}

freestanding() { compile -ffreestanding -fno-stack-protector -U_FORTIFY_SOURCE "$@"; }

# link_rig FILE release|debug ENCLAVE...
link_rig() {
    freestanding -static -no-pie -nostdlib -Wl,--gc-sections,--fatal-warnings \
        -o "$1" -DRIG_BUILD="\"$2\"" rig/inside/label.c "$out/rig.o" "${@:3}"
}

derive() { awk -v emit="$1" -f rig/edl.awk "${2:-$edl}"; }

find_headers() {
    local manifest
    manifest=$(cargo metadata --locked --format-version 1 |
        grep -o '[^"]*/mc-sgx-core-build[^/"]*/Cargo.toml')
    headers=${manifest%/*}/headers
}

build_rig() {
    derive header >"$out/ecall.h"
    freestanding -r -nostdlib -o "$out/rig.o" rig/inside/{kernel.S,{main,bridge,heap,memory,processor}.c}
    link_rig "$out/rig" release "$archive"
    link_rig "$out/rig-debug" debug "$archive"
    compile -shared -fPIC -fvisibility=hidden -pthread -Wl,--no-undefined \
        -o "$out/libdouble.so" rig/double/*.c
}
