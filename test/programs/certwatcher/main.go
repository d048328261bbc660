// Command certwatcher serves TLS with the certificate that controller-runtime's
// certwatcher holds, as an operator's webhook does.
package main

import (
	"context"
	"crypto/tls"
	"flag"
	"log"
	"net/http"

	"sigs.k8s.io/controller-runtime/pkg/certwatcher"
)

func main() {
	cert := flag.String("cert", "", "the certificate's file")
	key := flag.String("key", "", "the private key's file")
	watch := flag.Bool("watch", false, "start the watcher")
	flag.Parse()
	log.Fatal(run(*cert, *key, *watch))
}

func run(cert, key string, watch bool) error {
	watcher, err := certwatcher.New(cert, key)
	if err != nil {
		return err
	}
	ended := make(chan error)
	if watch {
		go func() { ended <- watcher.Start(context.Background()) }()
	}
	server := &http.Server{Addr: "127.0.0.1:8080", TLSConfig: &tls.Config{GetCertificate: watcher.GetCertificate}}
	go func() { ended <- server.ListenAndServeTLS("", "") }()
	return <-ended
}
