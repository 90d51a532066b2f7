/* How the parts of the double call each other. */
#pragma once

#include <sys/types.h>

#include "../wire.h"

/* process.c */
struct rig {
    pid_t process;
    int input, sockets[THREADS];
};

bool rig_start(struct rig *rig, const char *file, struct setup setup);
sgx_status_t rig_call(struct rig *rig, int thread, ms_lurkt_ecall_t *ms);
void rig_kill(struct rig *rig);
void rig_stop(struct rig *rig);

/* control.c */
int control_open(const char *file);
void control_setup(int folder, struct setup *setup);
sgx_status_t control_create_status(int folder);
sgx_status_t control_ecall_status(int folder);
void control_wait(int folder);
__attribute__((format(printf, 2, 3))) void control_log(int folder, const char *format, ...);
