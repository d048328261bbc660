// Command image packs the agent's binaries into a multi-platform OCI image that
// has no base. It needs no container engine.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	flags := flag.NewFlagSet("image [flags] ARCH=BINARY...", flag.ContinueOnError)
	imageName := flags.String("name", "", "the image's name, as REGISTRY/REPOSITORY:TAG")
	version := flags.String("version", "", "the version, for the image's labels")
	archive := flags.String("archive", "", "write an OCI archive to this file")
	push := flags.Bool("push", false, "push, with the login of docker or podman")
	if err := flags.Parse(args); err != nil {
		return err
	}
	tag, err := name.NewTag(*imageName, name.StrictValidation)
	if err != nil {
		return fmt.Errorf("the name must be REGISTRY/REPOSITORY:TAG: %w", err)
	}
	if flags.NArg() == 0 {
		return errors.New("name at least one ARCH=BINARY")
	}
	index, err := buildIndex(flags.Args(), *version)
	if err != nil {
		return err
	}
	if *archive != "" {
		if err := writeArchive(*archive, tag, index); err != nil {
			return fmt.Errorf("write %s: %w", *archive, err)
		}
	}
	if *push {
		if err := remote.WriteIndex(tag, index, remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
			return fmt.Errorf("push %s: %w", tag, err)
		}
	}
	digest, err := index.Digest()
	if err != nil {
		return err
	}
	fmt.Printf("%s@%s\n", tag, digest)
	return nil
}
