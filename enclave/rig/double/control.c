/* A test steers the double through a folder `control` beside the enclave file. All are optional:
 *
 *   setup          "PROCESSOR CPUSVN SIGNER ISVSVN HEAP", for each enclave that is created
 *   create-status  a status in hexadecimal, with which every creation fails
 *   ecall-status   the same, with which the next ECALL fails
 *   gate           ECALLs wait inside the enclave while this file is locked
 *   log            gains a line for each event
 */

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "double.h"

static int open_in(int folder, const char *name, int flags) {
    return folder < 0 ? -1 : openat(folder, name, flags | O_CLOEXEC);
}

/* False if there is no such file. One without its `count` fields is a fault of the test. */
static bool scan(int folder, const char *name, int count, const char *format, ...) {
    int file = open_in(folder, name, O_RDONLY);
    if (file < 0)
        return false;
    FILE *stream = fdopen(file, "r");
    va_list fields;
    va_start(fields, format);
    if (!stream || vfscanf(stream, format, fields) != count)
        abort();
    va_end(fields);
    fclose(stream);
    return true;
}

int control_open(const char *file) {
    char copy[PATH_MAX], path[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", file);
    snprintf(path, sizeof path, "%s/control", dirname(copy));
    return open(path, O_DIRECTORY | O_CLOEXEC);
}

void control_setup(int folder, struct setup *setup) {
    struct identity *identity = &setup->identity;
    scan(folder, "setup", 5, "%hhu %hhu %hhu %hhu %zu", &identity->processor, &identity->cpu_svn,
         &identity->signer, &identity->isv_svn, &setup->heap);
}

sgx_status_t control_create_status(int folder) {
    unsigned status;
    return scan(folder, "create-status", 1, "%x", &status) ? status : SGX_SUCCESS;
}

/* Of several threads, the one that removes the file gets the status. */
sgx_status_t control_ecall_status(int folder) {
    unsigned status;
    bool taken =
        scan(folder, "ecall-status", 1, "%x", &status) && !unlinkat(folder, "ecall-status", 0);
    return taken ? status : SGX_SUCCESS;
}

void control_wait(int folder) {
    int file = open_in(folder, "gate", O_RDONLY);
    if (file < 0)
        return;
    flock(file, LOCK_SH);
    flock(file, LOCK_UN);
    close(file);
}

void control_log(int folder, const char *format, ...) {
    int file = open_in(folder, "log", O_WRONLY | O_APPEND);
    if (file < 0)
        return;
    va_list fields;
    va_start(fields, format);
    vdprintf(file, format, fields);
    va_end(fields);
    close(file);
}
