/* The rig's process, and the sockets to its threads. */

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "double.h"

static bool transfer(int socket, void *bytes, size_t size, bool sending) {
    for (char *cursor = bytes; size;) {
        ssize_t moved =
            sending ? send(socket, cursor, size, MSG_NOSIGNAL) : recv(socket, cursor, size, 0);
        if (moved < 0 && errno == EINTR)
            continue;
        if (moved <= 0)
            return false;
        cursor += moved;
        size -= moved;
    }
    return true;
}

static int pair(int *theirs) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)) {
        perror("double: socketpair");
        abort();
    }
    *theirs = ends[1];
    return ends[0];
}

static bool spawn(struct rig *rig, const char *file, struct setup *setup) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    int input;
    rig->input = pair(&input);
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
    /* The rig prints its peak stack and heap as it ends. */
    const char *peaks = getenv("LURKT_RIG_PEAKS");
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, peaks ? peaks : "/dev/null",
                                     O_WRONLY | O_APPEND | O_CREAT, 0644);
    for (int thread = 0; thread < THREADS; thread++) {
        rig->sockets[thread] = pair(&setup->sockets[thread]);
        posix_spawn_file_actions_adddup2(&actions, setup->sockets[thread], setup->sockets[thread]);
    }
    char *arguments[] = {(char *)file, NULL}, *environment[] = {NULL};
    if (posix_spawn(&rig->process, file, &actions, NULL, arguments, environment))
        rig->process = 0;
    posix_spawn_file_actions_destroy(&actions);
    close(input);
    for (int thread = 0; thread < THREADS; thread++)
        close(setup->sockets[thread]);
    return rig->process;
}

bool rig_start(struct rig *rig, const char *file, struct setup setup) {
    static atomic_flag warned;
    struct ready ready;
    bool started = spawn(rig, file, &setup) && transfer(rig->input, &setup, sizeof setup, true);
    for (int thread = 0; started && thread < THREADS; thread++) {
        started = transfer(rig->sockets[thread], &ready, sizeof ready, false);
        if (started && !ready.cpuid_faults && !atomic_flag_test_and_set(&warned))
            fputs("rig: this kernel offers no CPUID faulting, so CPUID runs unnoticed\n", stderr);
    }
    if (!started)
        rig_stop(rig);
    return started;
}

sgx_status_t rig_call(struct rig *rig, int thread, ms_lurkt_ecall_t *ms) {
    int socket = rig->sockets[thread];
    struct buffer buffers[] = BUFFERS(ms), *end = buffers + COUNT(buffers);
    struct outcome outcome;
    bool alive = transfer(socket, ms, sizeof *ms, true);
    for (struct buffer *buffer = buffers; buffer < end; buffer++)
        if (buffer->in)
            alive = alive && transfer(socket, *buffer->pointer, copied(buffer), true);
    if (!alive || !transfer(socket, &outcome, sizeof outcome, false))
        return SGX_ERROR_ENCLAVE_CRASHED;
    if (outcome.status != SGX_SUCCESS)
        return outcome.status;
    ms->ms_retval = outcome.result;
    for (struct buffer *buffer = buffers; buffer < end; buffer++)
        if (!buffer->in)
            alive = alive && transfer(socket, *buffer->pointer, copied(buffer), false);
    return alive ? SGX_SUCCESS : SGX_ERROR_ENCLAVE_CRASHED;
}

void rig_kill(struct rig *rig) {
    kill(rig->process, SIGKILL);
}

void rig_stop(struct rig *rig) {
    shutdown(rig->input, SHUT_WR);
    while (rig->process && waitpid(rig->process, NULL, 0) < 0 && errno == EINTR) {}
    close(rig->input);
    for (int thread = 0; thread < THREADS; thread++)
        close(rig->sockets[thread]);
}
