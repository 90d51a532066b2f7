/* For the controls: makes one empty ECALL to the rig that it is given, and prints the status. */

#include <sgx_edger8r.h>
#include <sgx_urts.h>
#include <stdio.h>

#include "ecall.h"

int main(int count, char **arguments) {
    sgx_enclave_id_t id;
    if (count != 2 || sgx_create_enclave(arguments[1], 0, NULL, NULL, &id, NULL))
        return 1;
    printf("0x%04x\n", sgx_ecall(id, 0, (size_t[]){0, 0}, &(ms_lurkt_ecall_t){0}));
    return sgx_destroy_enclave(id) != SGX_SUCCESS;
}
