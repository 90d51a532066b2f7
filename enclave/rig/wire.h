/* What passes between the double and the rig.
 *
 * The double writes a `struct setup` to the rig's standard input, and closes that to end it. Each
 * thread writes a `struct ready` to its socket, and then serves ECALLs there:
 *
 *   to the rig:   the marshalling struct, then each [in] buffer
 *   from the rig: a `struct outcome`, then on success each [out] buffer
 */
#pragma once

#include <sgx_error.h>
#include <stdbool.h>

#include "ecall.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

enum { THREADS = RIG_THREADS };

/* Who the enclave is, and where it runs. */
struct identity {
    uint8_t processor, cpu_svn, signer, isv_svn;
    bool debug;
};

struct setup {
    struct identity identity;
    size_t heap;
    int sockets[THREADS];
};

struct ready {
    bool cpuid_faults;
};

struct outcome {
    sgx_status_t status;
    uint32_t result;
};

/* A pointer parameter of the ECALL. */
struct buffer {
    void **pointer;
    size_t size;
    bool in;
};

/* Intel's bridge passes an empty buffer as a null pointer, and a null pointer with any size. */
static inline size_t copied(const struct buffer *buffer) {
    return *buffer->pointer ? buffer->size : 0;
}
