// Fetches a file twice, the second time with a ticket. Usage: client [-retry] PORT ISSUER
package main

import (
	"crypto/tls"
	"crypto/x509"
	"flag"
	"io"
	"log"
	"os"
)

const request = "GET /hello.txt HTTP/1.1\r\nHost: 127.0.0.1\r\nConnection: close\r\n\r\n"

func main() {
	retry := flag.Bool("retry", false, "send a key share that the server does not take")
	flag.Parse()

	config := &tls.Config{
		RootCAs:            x509.NewCertPool(),
		ClientSessionCache: tls.NewLRUClientSessionCache(1),
	}
	config.RootCAs.AppendCertsFromPEM(must(os.ReadFile(flag.Arg(1))))
	if *retry {
		// Go ignores the order given here, and ranks every hybrid above the other groups.
		config.CurvePreferences = []tls.CurveID{tls.SecP384r1MLKEM1024, tls.X25519}
	}

	for range 2 {
		connection := must(tls.Dial("tcp", "127.0.0.1:"+flag.Arg(0), config))
		must(io.WriteString(connection, request))
		must(io.Copy(os.Stdout, connection))
		connection.Close()
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
