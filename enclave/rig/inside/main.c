/* Runs the enclave's code on confined threads, in a process with no libc. It is not SGX. */

#include <asm/prctl.h>
#include <asm/unistd.h>
#include <linux/mman.h>
#include <linux/prctl.h>
#include <linux/resource.h>
#include <linux/sched.h>
#include <linux/seccomp.h>

#include "rig.h"

/* The stack is smaller than a signed enclave's, so that it runs out here first. */
enum { PAGE = 4096, STACK = 256 * 1024, PAINT = 0xa5 };

static struct setup setup;
static uint8_t *stacks[THREADS];

static void print(int file, const char *text) {
    for (; *text; text++)
        transmit(file, text, 1);
}

static void require(bool condition, const char *problem) {
    if (condition)
        return;
    print(2, problem);
    system_call(__NR_exit_group, 1, 0, 0, 0, 0);
}

/* Memory above a page that faults. */
static uint8_t *map(size_t size) {
    long start = system_call(__NR_mmap, 0, PAGE + size, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS, -1);
    require(start > 0 && !system_call(__NR_mprotect, start, PAGE, PROT_NONE, 0, 0),
            "rig: cannot map memory\n");
    return (uint8_t *)start + PAGE;
}

/* Strict seccomp kills only the thread. Each is the sole holder of its socket, so that shows. */
static void run(long thread) {
    for (long later = thread + 1; later < THREADS; later++)
        system_call(__NR_close, setup.sockets[later], 0, 0, 0, 0);
    struct ready ready = {!system_call(__NR_arch_prctl, ARCH_SET_CPUID, 0, 0, 0, 0)};
    require(!system_call(__NR_prctl, PR_SET_SECCOMP, SECCOMP_MODE_STRICT, 0, 0, 0),
            "rig: the kernel refuses strict seccomp, as it does under another seccomp filter\n");
    transmit(setup.sockets[thread], &ready, sizeof ready);
    while (serve(setup.sockets[thread])) {}
}

static size_t stack_peak(void) {
    size_t least_unused = STACK;
    for (int thread = 0; thread < THREADS; thread++)
        for (size_t i = 0; i < least_unused; i++)
            if (stacks[thread][i] != PAINT)
                least_unused = i;
    return STACK - least_unused;
}

/* Prints "STACK HEAP" in one write, as many rigs may share the file. */
static void print_peaks(void) {
    char line[48], *start = line + sizeof line;
    size_t peaks[] = {heap_peak(), stack_peak()};
    for (size_t i = 0; i < COUNT(peaks); i++) {
        *--start = i ? ' ' : '\n';
        do
            *--start = '0' + peaks[i] % 10;
        while (peaks[i] /= 10);
    }
    transmit(1, start, line + sizeof line - start);
}

void start(void) {
    require(receive(0, &setup, sizeof setup), "rig: only the test double can start this\n");
    system_call(__NR_setrlimit, RLIMIT_CORE, (long)&(struct rlimit){0, 0}, 0, 0, 0);
    heap_start(map(setup.heap), setup.heap);
    processor_start(setup.identity);
    for (int thread = 0; thread < THREADS; thread++) {
        stacks[thread] = memset(map(STACK), PAINT, STACK);
        long flags = CLONE_VM | CLONE_SIGHAND | CLONE_THREAD;
        require(spawn(flags, stacks[thread] + STACK, run, thread) > 0,
                "rig: cannot start a thread\n");
        system_call(__NR_close, setup.sockets[thread], 0, 0, 0, 0);
    }
    receive(0, NULL, 1);
    print_peaks();
    system_call(__NR_exit_group, 0, 0, 0, 0, 0);
}
