/* Stand-ins for EREPORT and EGETKEY. A key depends on what the real one does, but is no secret. */

#include <sgx_utils.h>

#include "rig.h"

static sgx_report_t report;
static uint8_t fuses;

void processor_start(struct identity identity) {
    fuses = identity.processor;
    report.body = (sgx_report_body_t){
        .cpu_svn = {{identity.cpu_svn}},
        .attributes.flags =
            SGX_FLAGS_INITTED | SGX_FLAGS_MODE64BIT | (identity.debug ? SGX_FLAGS_DEBUG : 0),
        /* An update may enable more state, and a new version is new code. */
        .attributes.xfrm = SGX_XFRM_LEGACY | (identity.cpu_svn > 1 ? SGX_XFRM_AVX512 : SGX_XFRM_AVX),
        .mr_enclave = {{identity.isv_svn}},
        .mr_signer = {{identity.signer}},
        .isv_prod_id = 1,
        .isv_svn = identity.isv_svn,
    };
}

const sgx_report_t *sgx_self_report(void) {
    return &report;
}

/* It has no MAC, so no quoting enclave would take it. */
sgx_status_t sgx_create_report(const sgx_target_info_t *target, const sgx_report_data_t *data,
                               sgx_report_t *out) {
    (void)target;
    *out = report;
    out->body.report_data = *data;
    return SGX_SUCCESS;
}

static sgx_status_t check(const sgx_key_request_t *request) {
    const sgx_report_body_t *own = &report.body;
    bool reserved = request->reserved1;
    for (size_t i = 0; i < COUNT(request->reserved2); i++)
        reserved |= request->reserved2[i];
    /* The other policies, and CONFIGSVN, need key separation and sharing. */
    if (reserved || request->config_svn ||
        request->key_policy & ~(SGX_KEYPOLICY_MRENCLAVE | SGX_KEYPOLICY_MRSIGNER))
        return SGX_ERROR_INVALID_PARAMETER;
    if (request->key_name != SGX_KEYSELECT_SEAL)
        return SGX_ERROR_INVALID_KEYNAME;
    for (size_t i = 0; i < SGX_CPUSVN_SIZE; i++)
        if (request->cpu_svn.svn[i] > own->cpu_svn.svn[i])
            return SGX_ERROR_INVALID_CPUSVN;
    return request->isv_svn > own->isv_svn ? SGX_ERROR_INVALID_ISVSVN : SGX_SUCCESS;
}

/* FNV-1a with 128 bits. */
static void mix(unsigned __int128 *hash, const void *bytes, size_t size) {
    for (const uint8_t *byte = bytes; size--; byte++)
        *hash = (*hash ^ *byte) * (((unsigned __int128)1 << 88) + 0x13b);
}

sgx_status_t sgx_get_key(const sgx_key_request_t *request, sgx_key_128bit_t *key) {
    sgx_status_t status = check(request);
    if (status != SGX_SUCCESS)
        return status;
    const sgx_report_body_t *own = &report.body;
    /* No mask hides the debug flag. The versions are the request's, not the present ones. */
    uint64_t flags = request->attribute_mask.flags | SGX_FLAGS_INITTED | SGX_FLAGS_DEBUG;
    uint64_t state[] = {
        fuses,
        own->isv_prod_id,
        own->attributes.flags & flags,
        own->attributes.xfrm & request->attribute_mask.xfrm,
        own->misc_select & request->misc_mask,
    };
    unsigned __int128 hash = 1;
    mix(&hash, state, sizeof state);
    if (request->key_policy & SGX_KEYPOLICY_MRENCLAVE)
        mix(&hash, &own->mr_enclave, sizeof own->mr_enclave);
    if (request->key_policy & SGX_KEYPOLICY_MRSIGNER)
        mix(&hash, &own->mr_signer, sizeof own->mr_signer);
    mix(&hash, request, sizeof *request);
    __builtin_memcpy(key, &hash, sizeof *key);
    return SGX_SUCCESS;
}
