/* Prints Rust assertions that Teaclave's types and constants are those of Intel's headers. */

#include <sgx_report.h>
#include <sgx_urts.h>
#include <stddef.h>
#include <stdio.h>

#define ASSERT(rust, value) printf("const _: () = assert!(%s == %zu);\n", rust, (size_t)(value))
#define TYPE(type)                                 \
    ASSERT("size_of::<" #type ">()", sizeof(type)); \
    ASSERT("align_of::<" #type ">()", _Alignof(type))
#define FIELD(type, field) ASSERT("offset_of!(" #type ", " #field ")", offsetof(type, field))
#define CONSTANT(name) ASSERT("(" #name " as u64)", name)

int main(void) {
    puts("#![no_std]\nuse core::mem::offset_of;\nuse sgx_types::{*, sgx_status_t::*};");

    TYPE(sgx_status_t);
    TYPE(sgx_enclave_id_t);
    TYPE(sgx_launch_token_t);
    TYPE(sgx_key_128bit_t);

    TYPE(sgx_attributes_t);
    FIELD(sgx_attributes_t, flags);
    FIELD(sgx_attributes_t, xfrm);

    TYPE(sgx_misc_attribute_t);
    FIELD(sgx_misc_attribute_t, secs_attr);

    TYPE(sgx_key_request_t);
    FIELD(sgx_key_request_t, key_name);
    FIELD(sgx_key_request_t, key_policy);
    FIELD(sgx_key_request_t, isv_svn);
    FIELD(sgx_key_request_t, cpu_svn);
    FIELD(sgx_key_request_t, attribute_mask);
    FIELD(sgx_key_request_t, key_id);
    FIELD(sgx_key_request_t, misc_mask);
    FIELD(sgx_key_request_t, config_svn);

    TYPE(sgx_target_info_t);
    TYPE(sgx_report_data_t);
    TYPE(sgx_report_t);
    FIELD(sgx_report_t, body);
    TYPE(sgx_report_body_t);
    FIELD(sgx_report_body_t, cpu_svn);
    FIELD(sgx_report_body_t, attributes);
    FIELD(sgx_report_body_t, isv_svn);
    FIELD(sgx_report_body_t, config_svn);

    CONSTANT(SGX_FLAGS_DEBUG);
    CONSTANT(SGX_KEYPOLICY_MRSIGNER);
    CONSTANT(SGX_KEYSELECT_SEAL);

    CONSTANT(SGX_ERROR_ENCLAVE_CRASHED);
    CONSTANT(SGX_ERROR_ENCLAVE_FILE_ACCESS);
    CONSTANT(SGX_ERROR_ENCLAVE_LOST);
    CONSTANT(SGX_ERROR_INVALID_CPUSVN);
    CONSTANT(SGX_ERROR_INVALID_ENCLAVE_ID);
    CONSTANT(SGX_ERROR_INVALID_ISVSVN);
    CONSTANT(SGX_ERROR_INVALID_METADATA);
    CONSTANT(SGX_ERROR_INVALID_SIGNATURE);
    CONSTANT(SGX_ERROR_NO_DEVICE);
    CONSTANT(SGX_ERROR_OUT_OF_EPC);
    CONSTANT(SGX_ERROR_OUT_OF_MEMORY);
    CONSTANT(SGX_ERROR_OUT_OF_TCS);
    CONSTANT(SGX_ERROR_STACK_OVERRUN);
}
