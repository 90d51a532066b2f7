/* Tells the host how this enclave was built. It is read-only data, so MRENCLAVE covers it. */
const char lurkt_label[] = "lurkt-enclave-1:" LABEL ";";
