package release

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"sigs.k8s.io/kustomize/api/konfig"
)

// Files are -f, -R and -k, as kubectl apply has them.
type Files struct {
	Paths     []string
	Recursive bool
	Kustomize string
}

// Read returns what the manifests hold. An object without a namespace has none here.
func (f Files) Read(stdin io.Reader) (m Manifest, err error) {
	add := func(name string, content io.Reader) error {
		if err := m.read(content); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		return nil
	}
	for _, root := range f.Paths {
		if root == "-" {
			err = add("standard input", stdin)
		} else {
			err = f.walk(root, add)
		}
		if err != nil {
			return Manifest{}, err
		}
	}
	if f.Kustomize != "" {
		built, err := kustomize(f.Kustomize)
		if err != nil {
			return Manifest{}, err
		}
		return m, add(f.Kustomize, built)
	}
	return m, nil
}

var errKustomization = errors.New("it is a kustomization, which changes names and data: pass its directory with -k")

func (f Files) walk(root string, visit func(name string, content io.Reader) error) error {
	if info, err := os.Stat(root); err == nil && info.IsDir() {
		root += string(filepath.Separator) // which follows a link to a directory
	}
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && path != root && !f.Recursive:
			return filepath.SkipDir
		case !entry.IsDir() && isKustomization(path):
			return fmt.Errorf("%s: %w", path, errKustomization)
		case entry.IsDir(), path != root && !slices.Contains([]string{".json", ".yaml", ".yml"}, filepath.Ext(path)):
			return nil
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		if info, err := file.Stat(); err == nil && info.Size() > maxManifestBytes {
			return fmt.Errorf("%s: %w", path, errLargeManifest)
		}
		return visit(path, file)
	})
}

func isKustomization(path string) bool {
	return slices.Contains(konfig.RecognizedKustomizationFileNames(), filepath.Base(path))
}
