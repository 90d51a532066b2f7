# Holds the enclave's object code to SGX's rules. Sourced by ../../check.

# readelf, because nm's plugins pass over objects that also carry LLVM bitcode.
no_stray_imports() {
    readelf --wide --symbols "$1" >"$scratch/symbols" || return
    awk 'FNR == NR { known[$1]; next }
        $5 ~ /^(GLOBAL|WEAK)$/ { if ($7 == "UND") used[$8]; else known[$8] }
        END {
            for (name in used) if (!(name in known)) { print "stray import: " name; found = 1 }
            exit found
        }' rig/checks/imports.txt "$scratch/symbols"
}

check_imports() {
    no_stray_imports "$archive"
    freestanding -c -DPLANT='"call getenv"' -o "$scratch/planted.o" rig/checks/planted.c
    cp "$archive" "$scratch/planted.a"
    ar qS "$scratch/planted.a" "$scratch/planted.o"
    must_fail 'stray import: getenv' no_stray_imports "$scratch/planted.a"
}

no_forbidden_instructions() {
    objdump --disassemble --no-show-raw-insn "$1" |
        awk -f rig/checks/instructions.awk <(nm --print-size "$1") -
}

# Links a rig whose enclave runs only this assembly.
plant() { link_rig "$scratch/planted" release -DPLANT="\"$1\"" rig/checks/planted.c; }

check_instructions() {
    no_forbidden_instructions "$out/rig"
    plant nop
    no_forbidden_instructions "$scratch/planted"
    local instruction
    for instruction in cpuid getsec rdpmc rdtsc rdtscp 'sgdt (%rax)' 'sidt (%rax)' 'sldt %eax' \
        'str %eax' vmcall vmfunc encls enclv 'in (%dx),%al' 'out %al,(%dx)' 'rep insb' outsl \
        'int $0x80' syscall sysenter 'lcall *(%rax)' 'ljmp *(%rax)' lretq iretq 'lfs (%rax),%eax' \
        'lgs (%rax),%eax' 'lss (%rax),%eax' 'lar %eax,%eax' 'verr %ax' 'verw %ax' 'mov %eax,%ds' \
        'pop %fs'; do
        plant "$instruction"
        must_fail "in <lurkt_ecall>.*${instruction%% *}" no_forbidden_instructions "$scratch/planted"
    done
}

# ends_with STATUS ASSEMBLY
ends_with() {
    plant "$2"
    local status
    status=$("$scratch/probe" "$scratch/planted")
    [[ $status == "$1" ]] || fail "a rig that ran '$2' gave $status, not $1"
}

check_confinement() {
    local crashed=0x1006 getpid='mov $39, %eax; syscall'
    compile -o "$scratch/probe" rig/checks/probe.c "$out/libdouble.so"
    ends_with 0x0000 nop
    ends_with $crashed "$getpid"
    ends_with $crashed rdtsc
    ends_with $crashed '1: push %rax; jmp 1b'
    if grep -qw cpuid_fault /proc/cpuinfo; then
        ends_with $crashed cpuid
    else
        echo "NOT CHECKED: that CPUID ends the rig. This kernel offers no CPUID faulting."
    fi
}
