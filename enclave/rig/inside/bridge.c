/* Does what sgx_edger8r's trusted bridge does: it copies each buffer through the enclave's heap. */

#include <asm/unistd.h>

#include "rig.h"

/* With nowhere to put them, the bytes are dropped. */
bool receive(int socket, void *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        char spare[256];
        size_t wanted = bytes || size - done < sizeof spare ? size - done : sizeof spare;
        char *to = bytes ? (char *)bytes + done : spare;
        long got = system_call(__NR_read, socket, (long)to, wanted, 0, 0);
        if (got <= 0)
            return false;
        done += got;
    }
    return true;
}

bool transmit(int socket, const void *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        long sent = system_call(__NR_write, socket, (long)bytes + done, size - done, 0, 0);
        if (sent <= 0)
            return false;
        done += sent;
    }
    return true;
}

/* Serves one ECALL, unless the socket is closed. */
bool serve(int socket) {
    ms_lurkt_ecall_t ms;
    if (!receive(socket, &ms, sizeof ms))
        return false;
    struct buffer buffers[] = BUFFERS(&ms), *end = buffers + COUNT(buffers);
    struct outcome outcome = {SGX_SUCCESS, 0};
    bool open = true;

    for (struct buffer *buffer = buffers; buffer < end; buffer++) {
        size_t size = copied(buffer);
        void *copy = *buffer->pointer = size ? memalign(16, size) : NULL;
        if (size && !copy)
            outcome.status = SGX_ERROR_OUT_OF_MEMORY;
        if (buffer->in)
            open = open && receive(socket, copy, size);
        else if (copy)
            memset(copy, 0, size);
    }
    if (open && outcome.status == SGX_SUCCESS)
        outcome.result = ECALL(&ms);
    open = open && transmit(socket, &outcome, sizeof outcome);
    for (struct buffer *buffer = buffers; buffer < end; buffer++) {
        if (!buffer->in && outcome.status == SGX_SUCCESS)
            open = open && transmit(socket, *buffer->pointer, copied(buffer));
        free(*buffer->pointer);
    }
    return open;
}
