package main

import (
	"archive/tar"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"github.com/mountsight/mountsight/test/agenttest"
)

func TestPushedImageHasEachPlatformsBinaryOnItsPath(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	tag, err := name.NewTag(server.Listener.Addr().String() + "/mountsight:v1")
	agenttest.Must(t, err)
	args := []string{"-push", "-name", tag.String()}
	for _, arch := range []string{"amd64", "arm64"} {
		path := filepath.Join(t.TempDir(), "mountsight")
		agenttest.Must(t, os.WriteFile(path, []byte("for "+arch), 0o600))
		args = append(args, arch+"="+path)
	}
	agenttest.Must(t, run(args))

	for _, arch := range []string{"amd64", "arm64"} {
		image, err := remote.Image(tag, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: arch}))
		agenttest.Must(t, err)
		agenttest.Must(t, validate.Image(image))
		config, err := image.ConfigFile()
		agenttest.Must(t, err)
		if config.Architecture != arch || !slices.Contains(config.Config.Env, "PATH=/bin") {
			t.Errorf("%s: config is %+v", arch, config)
		}
		files := tar.NewReader(mutate.Extract(image))
		var header *tar.Header
		for header == nil || header.Name != "bin/mountsight" {
			header, err = files.Next()
			agenttest.Must(t, err)
		}
		if content, _ := io.ReadAll(files); string(content) != "for "+arch || header.Mode != 0o755 {
			t.Errorf("%s: the binary is %q with mode %o", arch, content, header.Mode)
		}
	}
}

func TestBadArgumentsAreNamed(t *testing.T) {
	for args, want := range map[string]string{
		"-name mountsight amd64=x":             "REGISTRY/REPOSITORY:TAG",
		"-name localhost/mountsight:v1":        "at least one",
		"-name localhost/mountsight:v1 x":      `got "x"`,
		"-name localhost/mountsight:v1 arm64=": "build for arm64",
	} {
		if err := run(strings.Fields(args)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}
