/* A double of Intel's quoting and verification libraries. It serves the files in DIRECTORY. */

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { INVALID_REPORT = 0xe00d, NO_DATA = 0xe011, ROOM = 1 << 17, PARTS = 7 };

struct collateral {
    uint32_t version, tee_type;
    struct part { char *bytes; uint32_t size; } parts[PARTS];
};

/* A missing file is empty. A zero follows the bytes. */
static struct part load(const char *name) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", DIRECTORY, name);
    struct part part = {calloc(1, ROOM + 1), 0};
    FILE *file = fopen(path, "rb");
    if (file) {
        part.size = fread(part.bytes, 1, ROOM, file);
        fclose(file);
    }
    return part;
}

uint32_t sgx_qe_get_target_info(void *target) {
    memset(target, 7, 512);
    return 0;
}

uint32_t sgx_qe_get_quote_size(uint32_t *size) {
    struct part quote = load("quote");
    free(quote.bytes);
    *size = quote.size;
    return quote.size ? 0 : NO_DATA;
}

uint32_t sgx_qe_get_quote(const void *report, uint32_t size, uint8_t *out) {
    struct part quote = load("quote");
    memcpy(out, quote.bytes, size);
    free(quote.bytes);
    return memcmp(report, out + 48, 320) ? INVALID_REPORT : 0;
}

uint32_t tee_qv_get_collateral(const void *quote, uint32_t size, struct collateral **out, uint32_t *out_size) {
    if (size < 48 || *(const char *)quote != 3)
        return NO_DATA;
    *out = calloc(1, *out_size = sizeof **out);
    for (int i = 0; i < PARTS; i++) {
        (*out)->parts[i] = load((char[]){'0' + i, 0});
        (*out)->parts[i].size++;
    }
    return 0;
}

uint32_t tee_qv_free_collateral(struct collateral *collateral) {
    for (int i = 0; i < PARTS; i++)
        free(collateral->parts[i].bytes);
    free(collateral);
    return 0;
}
