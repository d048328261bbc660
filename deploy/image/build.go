package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// buildIndex holds no time, so the same binaries give the same digest.
func buildIndex(binaries []string, version string) (v1.ImageIndex, error) {
	paths := map[string][]string{}
	for _, argument := range binaries {
		arch, path, ok := strings.Cut(argument, "=")
		if !ok {
			return nil, fmt.Errorf("want ARCH=BINARY, got %q", argument)
		}
		paths[arch] = append(paths[arch], path)
	}
	var index v1.ImageIndex = empty.Index
	for _, arch := range slices.Sorted(maps.Keys(paths)) {
		image, err := buildImage(arch, paths[arch], version)
		if err != nil {
			return nil, fmt.Errorf("build for %s: %w", arch, err)
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{
			Add:        image,
			Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: arch}},
		})
	}
	return index, nil
}

// buildImage puts each binary in /bin, under its own name.
func buildImage(arch string, paths []string, version string) (v1.Image, error) {
	var layers []v1.Layer
	for _, path := range paths {
		layer, err := binaryLayer(path, filepath.Base(path))
		if err != nil {
			return nil, err
		}
		layers = append(layers, layer)
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	base, err := mutate.ConfigFile(base, &v1.ConfigFile{
		OS:           "linux",
		Architecture: arch,
		RootFS:       v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Entrypoint: []string{"mountsight"},
			Cmd:        []string{"run"},
			Env:        []string{"PATH=/bin"},
			Labels: map[string]string{
				"org.opencontainers.image.title":   "mountsight",
				"org.opencontainers.image.version": version,
			},
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layers...)
}

func binaryLayer(path, program string) (v1.Layer, error) {
	binary, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var files bytes.Buffer
	w := tar.NewWriter(&files)
	err = errors.Join(
		w.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: "bin/", Mode: 0o755}),
		w.WriteHeader(
			&tar.Header{Typeflag: tar.TypeReg, Name: "bin/" + program, Mode: 0o755, Size: int64(len(binary))}),
	)
	if err != nil {
		return nil, err
	}
	_, err = w.Write(binary)
	if err = errors.Join(err, w.Close()); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
}

// writeArchive names the image in the way that "ctr images import" reads.
func writeArchive(path string, tag name.Tag, index v1.ImageIndex) error {
	dir, err := os.MkdirTemp("", "mountsight-image-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	directory, err := layout.Write(dir, empty.Index)
	if err != nil {
		return err
	}
	err = directory.AppendIndex(index, layout.WithAnnotations(map[string]string{
		"io.containerd.image.name":          tag.String(),
		"org.opencontainers.image.ref.name": tag.TagStr(),
	}))
	if err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	w := tar.NewWriter(file)
	return errors.Join(w.AddFS(os.DirFS(dir)), w.Close(), file.Close())
}
