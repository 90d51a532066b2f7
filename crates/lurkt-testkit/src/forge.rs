//! Handshake messages made by hand, for requests that no honest Engine sends.
