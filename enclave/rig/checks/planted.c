/* For the controls: an enclave that only runs the assembly in PLANT. */

__attribute__((naked)) void lurkt_ecall(void) {
    __asm__("push %rbx; " PLANT "; pop %rbx; ret");
}
