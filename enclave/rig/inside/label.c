/* What makes the rig an enclave file to the host. */

#define TEXT(number) #number
#define LABEL(threads) "lurkt-enclave-1:rig:" RIG_BUILD ":" TEXT(threads) ";"

__attribute__((used, retain)) static const char label[] = LABEL(RIG_THREADS);
