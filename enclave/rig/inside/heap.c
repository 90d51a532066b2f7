/* A heap of fixed size: first fit from a list of holes in address order. */

#include <stdatomic.h>

#include "rig.h"

/* Starts a hole, or lies just before an allocation, where `next` is the start of its block. */
struct header {
    size_t size;
    struct header *next;
};

static struct header *holes;
static uintptr_t base;
static size_t peak;
static atomic_flag busy;

static void lock(void) {
    while (atomic_flag_test_and_set(&busy))
        __builtin_ia32_pause();
}

static uintptr_t round_up(uintptr_t value, size_t unit) {
    return (value + unit - 1) & -unit;
}

static struct header *after(struct header *block, size_t size) {
    return (struct header *)((char *)block + size);
}

void heap_start(void *memory, size_t size) {
    base = (uintptr_t)memory;
    holes = memory;
    *holes = (struct header){size & -sizeof *holes, NULL};
}

/* The smallest heap that would have done, gaps included. */
size_t heap_peak(void) {
    return peak;
}

void *memalign(size_t alignment, size_t size) {
    if ((alignment | size) > SIZE_MAX / 4)
        return NULL;
    struct header *result = NULL;
    lock();
    for (struct header **link = &holes, *hole; (hole = *link); link = &hole->next) {
        uintptr_t start = round_up((uintptr_t)(hole + 1), alignment);
        uintptr_t end = round_up(start + size, sizeof *hole);
        size_t taken = end - (uintptr_t)hole;
        if (taken > hole->size)
            continue;
        *link = hole->next;
        if (taken < hole->size) {
            *link = after(hole, taken);
            **link = (struct header){hole->size - taken, hole->next};
        }
        result = (struct header *)start;
        result[-1] = (struct header){taken, hole};
        if (end - base > peak)
            peak = end - base;
        break;
    }
    atomic_flag_clear(&busy);
    return result;
}

static void join_with_next(struct header *hole) {
    if (hole && after(hole, hole->size) == hole->next)
        *hole = (struct header){hole->size + hole->next->size, hole->next->next};
}

void free(void *pointer) {
    if (!pointer)
        return;
    struct header header = ((struct header *)pointer)[-1], *block = header.next;
    struct header *before = NULL, **link = &holes;
    lock();
    while (*link && *link < block) {
        before = *link;
        link = &before->next;
    }
    *block = (struct header){header.size, *link};
    *link = block;
    join_with_next(block);
    join_with_next(before);
    atomic_flag_clear(&busy);
}
