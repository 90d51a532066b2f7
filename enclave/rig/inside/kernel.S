/* The rig's only system calls, in the one section that the instruction scan leaves out. */

#include <asm/unistd.h>

    .section .kernel, "ax"
    .globl _start, system_call, spawn

_start:
    call start

/* A sixth argument is always zero. */
system_call:
    mov %rdi, %rax
    mov %rsi, %rdi
    mov %rdx, %rsi
    mov %rcx, %rdx
    mov %r8, %r10
    mov %r9, %r8
    xor %r9d, %r9d
    syscall
    ret

/* The new thread inherits r8 and r9, which these flags give no meaning. */
spawn:
    mov %rdx, %r8
    mov %rcx, %r9
    mov $__NR_clone, %eax
    syscall
    test %rax, %rax
    jz 1f
    ret
1:  mov %r9, %rdi
    call *%r8
    mov $__NR_exit, %eax
    xor %edi, %edi
    syscall

    .section .note.GNU-stack, "", @progbits
