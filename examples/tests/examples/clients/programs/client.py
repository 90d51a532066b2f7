"""Fetches a file twice, the second time with a ticket. Usage: client.py PORT ISSUER"""

import socket
import ssl
import sys

REQUEST = b"GET /hello.txt HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\n\r\n"

port, issuer = sys.argv[1:]
context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
context.load_verify_locations(issuer)

session = None
for _ in range(2):
    tcp = socket.create_connection(("127.0.0.1", int(port)))
    with context.wrap_socket(tcp, server_hostname="127.0.0.1", session=session) as tls:
        tls.sendall(REQUEST)
        while data := tls.recv():
            sys.stdout.buffer.write(data)
        session = tls.session
