/* How the parts of the rig call each other. */
#pragma once

#include "../wire.h"

/* kernel.S */
long system_call(long number, long a, long b, long c, long d, long e);
long spawn(long flags, void *stack_top, void (*run)(long), long argument);

/* heap.c */
void heap_start(void *memory, size_t size);
size_t heap_peak(void);
void *memalign(size_t alignment, size_t size);
void free(void *pointer);

/* memory.c */
void *memset(void *to, int byte, size_t size);
_Noreturn void abort(void);

/* processor.c */
void processor_start(struct identity identity);

/* bridge.c */
bool receive(int socket, void *bytes, size_t size);
bool transmit(int socket, const void *bytes, size_t size);
bool serve(int socket);
