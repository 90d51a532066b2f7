# Reads the one ECALL of an EDL file, and prints what must agree with it.
#
#   -v emit=header      C: the marshalling struct, the prototype, the call and the buffers
#   -v emit=parameters  Rust: the ECALL's parameters and result
#   -v emit=fields      Rust: the fields of the marshalling struct

{ text = text " " $0 }

END {
    gsub(/\/\*([^*]|\*+[^*\/])*\*+\//, "", text)
    if (text ~ /untrusted|import/ || gsub(/\(/, "(", text) != 1 || !match(text, /public [^(]*\(.*\)/))
        fail("expected one ECALL and nothing else")
    split(substr(text, RSTART + 7, RLENGTH - 8), halves, "(")
    split(halves[1], head, " ")
    result = head[1]
    ecall = head[2]
    for (rest = halves[2] ","; match(rest, /^ *(\[[^]]*\])?[^,]*,/); rest = substr(rest, taken + 1)) {
        taken = RLENGTH
        parameter(substr(rest, 1, taken - 1))
    }
    if (emit == "header") header()
    else if (emit == "parameters") { rust_list(); print "-> " rust(result) }
    else if (emit == "fields") { print "result: " rust(result) ","; rust_list() }
    else fail("no such output: " emit)
}

function parameter(source,    attributes, parts) {
    if (match(source, /\[.*\]/)) {
        attributes = substr(source, RSTART + 1, RLENGTH - 2)
        source = substr(source, RSTART + RLENGTH)
        gsub(/ /, "", attributes)
    }
    gsub(/^ +| +$/, "", source)
    match(source, /[a-z_0-9]+$/)
    name[++count] = substr(source, RSTART)
    type[count] = substr(source, 1, RSTART - 1)
    gsub(/ +$/, "", type[count])
    sub(/ +\*/, "*", type[count])
    if (type[count] !~ /\*/) return
    if (attributes !~ /^(in|out)(,size=[a-z_]+)?$/)
        fail("the pointer " name[count] " must be copied in or out, not [" attributes "]")
    split(attributes, parts, /,size=/)
    buffers = buffers sprintf(" \\\n    {(void **)&(ms)->ms_%s, %s, %d},", name[count],
        parts[2] ? "(ms)->ms_" parts[2] : "sizeof *(ms)->ms_" name[count], parts[1] == "in")
}

function header(    i, declared, passed) {
    print "#include <stddef.h>\n#include <stdint.h>\n"
    print "typedef struct ms_" ecall "_t {\n\t" result " ms_retval;"
    for (i = 1; i <= count; i++) {
        print "\t" type[i] " ms_" name[i] ";"
        declared = declared (i > 1 ? ", " : "") type[i] " " name[i]
        passed = passed (i > 1 ? ", " : "") "(ms)->ms_" name[i]
    }
    print "} ms_" ecall "_t;\n"
    print result " " ecall "(" declared ");\n"
    print "#define ECALL(ms) " ecall "(" passed ")"
    print "#define BUFFERS(ms) {" buffers " \\\n}"
}

function rust_list(    i) {
    for (i = 1; i <= count; i++) print name[i] ": " rust(type[i]) ","
}

function rust(c,    pointer) {
    if (sub(/\*$/, "", c)) pointer = sub(/^const /, "", c) ? "*const " : "*mut "
    if (c == "size_t") return pointer "usize"
    if (c !~ /^uint[0-9]+_t$/) fail("no Rust type is known for " c)
    gsub(/int|_t/, "", c)
    return pointer c
}

function fail(message) {
    print FILENAME ": " message > "/dev/stderr"
    exit 1
}
