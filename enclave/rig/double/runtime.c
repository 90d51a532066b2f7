/* A test double of Intel's untrusted runtime, whose enclaves are rigs. */

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#pragma GCC visibility push(default)
#include <sgx_edger8r.h>
#include <sgx_urts.h>
#pragma GCC visibility pop

#include "double.h"

struct enclave {
    sgx_enclave_id_t id;
    struct enclave *next;
    struct rig rig;
    int control;
    bool busy[THREADS];
    /* Once it is lost or has crashed, what every ECALL gives. */
    sgx_status_t fate;
};

enum { HEAP = 64 * 1024 * 1024 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct enclave *enclaves;
static sgx_enclave_id_t last_id;

static struct enclave **find(sgx_enclave_id_t id) {
    struct enclave **link = &enclaves;
    while (*link && (*link)->id != id)
        link = &(*link)->next;
    return link;
}

static sgx_status_t load(struct enclave *enclave, const char *file, bool debug) {
    if (access(file, R_OK))
        return SGX_ERROR_ENCLAVE_FILE_ACCESS;
    sgx_status_t status = control_create_status(enclave->control);
    if (status != SGX_SUCCESS)
        return status;
    struct setup setup = {
        .identity = {.processor = 1, .cpu_svn = 1, .signer = 1, .isv_svn = 1, .debug = debug},
        .heap = HEAP,
    };
    control_setup(enclave->control, &setup);
    return rig_start(&enclave->rig, file, setup) ? SGX_SUCCESS : SGX_ERROR_INVALID_ENCLAVE;
}

sgx_status_t sgx_create_enclave(const char *file, const int debug, sgx_launch_token_t *, int *,
                                sgx_enclave_id_t *id, sgx_misc_attribute_t *attributes) {
    if (!file || !id || (debug != 0 && debug != 1))
        return SGX_ERROR_INVALID_PARAMETER;
    struct enclave *enclave = calloc(1, sizeof *enclave);
    if (!enclave)
        return SGX_ERROR_OUT_OF_MEMORY;
    enclave->control = control_open(file);
    sgx_status_t status = load(enclave, file, debug);
    control_log(enclave->control, "%s\n", status ? "refuse" : debug ? "create debug" : "create");
    if (status != SGX_SUCCESS) {
        close(enclave->control);
        free(enclave);
        return status;
    }
    if (attributes)
        *attributes = (sgx_misc_attribute_t){
            .secs_attr.flags = SGX_FLAGS_MODE64BIT | (debug ? SGX_FLAGS_DEBUG : 0),
            .secs_attr.xfrm = SGX_XFRM_LEGACY | SGX_XFRM_AVX,
        };
    pthread_mutex_lock(&lock);
    *id = enclave->id = ++last_id;
    enclave->next = enclaves;
    enclaves = enclave;
    pthread_mutex_unlock(&lock);
    return SGX_SUCCESS;
}

/* Takes a free thread. As in Intel's runtime, a caller does not wait for one. */
static sgx_status_t enter(struct enclave *enclave, int *thread) {
    if (!enclave)
        return SGX_ERROR_INVALID_ENCLAVE_ID;
    if (enclave->fate != SGX_SUCCESS)
        return enclave->fate;
    for (*thread = 0; *thread < THREADS; ++*thread)
        if (!enclave->busy[*thread]) {
            enclave->busy[*thread] = true;
            return SGX_SUCCESS;
        }
    control_log(enclave->control, "out of threads\n");
    return SGX_ERROR_OUT_OF_TCS;
}

static sgx_status_t leave(struct enclave *enclave, int thread, sgx_status_t status) {
    enclave->busy[thread] = false;
    bool fatal = status == SGX_ERROR_ENCLAVE_LOST || status == SGX_ERROR_ENCLAVE_CRASHED;
    if (fatal && enclave->fate == SGX_SUCCESS) {
        enclave->fate = status;
        rig_kill(&enclave->rig);
    }
    return fatal ? enclave->fate : status;
}

sgx_status_t sgx_ecall(const sgx_enclave_id_t id, const int index, const void *ocalls, void *ms) {
    if (index != 0)
        return SGX_ERROR_INVALID_FUNCTION;
    /* A table starts with its length, and the EDL has no OCALL. */
    if (!ms || !ocalls || *(const size_t *)ocalls != 0)
        return SGX_ERROR_INVALID_PARAMETER;
    int thread;
    pthread_mutex_lock(&lock);
    struct enclave *enclave = *find(id);
    sgx_status_t status = enter(enclave, &thread);
    pthread_mutex_unlock(&lock);
    if (status != SGX_SUCCESS)
        return status;

    ms_lurkt_ecall_t *call = ms;
    control_log(enclave->control, "ecall %u by %u\n", call->ms_operation, call->ms_worker);
    control_wait(enclave->control);
    status = control_ecall_status(enclave->control);
    if (status == SGX_SUCCESS)
        status = rig_call(&enclave->rig, thread, call);

    pthread_mutex_lock(&lock);
    status = leave(enclave, thread, status);
    pthread_mutex_unlock(&lock);
    return status;
}

sgx_status_t sgx_destroy_enclave(const sgx_enclave_id_t id) {
    pthread_mutex_lock(&lock);
    struct enclave **link = find(id), *enclave = *link;
    if (enclave)
        *link = enclave->next;
    pthread_mutex_unlock(&lock);
    if (!enclave)
        return SGX_ERROR_INVALID_ENCLAVE_ID;
    /* The host promises never to destroy an enclave with a caller in it. */
    for (int thread = 0; thread < THREADS; thread++)
        if (enclave->busy[thread])
            abort();
    rig_stop(&enclave->rig);
    control_log(enclave->control, "destroy\n");
    close(enclave->control);
    free(enclave);
    return SGX_SUCCESS;
}
