# Prints each instruction that faults in an enclave (Intel SDM, volume 3D, "Illegal Instructions"),
# and fails if there is one. Its inputs are `nm --print-size` and `objdump --no-show-raw-insn`.

BEGIN {
    forbidden = "^(cpuid|getsec|rdpmc|rdtscp?|s[gil]dt|str|vmcall|vmfunc|encl[sv]" \
        "|in|ins[bwl]|out|outs[bwl]|int|syscall|sysenter" \
        "|lcall|ljmp|lret|iret|l[fgs]s|lar|verr|verw)[bwlq]?$"
    prefix = "^(rep|repn?z|lock|notrack|bnd|data16|addr32|rex.*|[c-gs]s)$"
}

FNR == NR { if (NF == 4) size[$1] = number($2); next }

/^Disassembly of section/ { exempt = $4 == ".kernel:" }

# ring's assembly keeps text between its functions. A symbol with no size runs to the next.
/^[0-9a-f]+ <.*>:$/ { symbol = $2; end = $1 in size ? number($1) + size[$1] : 0 }

/^ *[0-9a-f]+:\t/ && !exempt {
    scanned++
    for (i = 2; $i ~ prefix; i++) {}
    loads_segment = $i ~ /^(mov|pop)/ && $(i + 1) ~ /(^|,)%[d-gs]s$/
    if (($i ~ forbidden || loads_segment) && (!end || number(substr($1, 1, length($1) - 1)) < end)) {
        print "forbidden instruction in " symbol $0
        found = 1
    }
}

END {
    if (!scanned) print "no instruction was scanned"
    exit found || !scanned
}

function number(hex,    i, value) {
    for (i = 1; i <= length(hex); i++) value = 16 * value + index("123456789abcdef", substr(hex, i, 1))
    return value
}
