package release

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
)

// kustomize builds a directory as kubectl apply -k does.
func kustomize(dir string) (io.Reader, error) {
	options, disk := krusty.MakeDefaultOptions(), &limitedDisk{FileSystem: filesys.MakeFsOnDisk()}
	options.Reorder = krusty.ReorderOptionLegacy
	resources, err := krusty.MakeKustomizer(options).Run(disk, dir)
	var built []byte
	if err == nil {
		built, err = resources.AsYaml()
	}
	switch {
	case disk.refusal != nil:
		return nil, disk.refusal
	case err != nil:
		// Kustomize's own words can quote a value.
		return nil, fmt.Errorf("-k %s cannot be built: kubectl kustomize says why", dir)
	}
	return bytes.NewReader(built), nil
}

// limitedDisk keeps from kustomize any file that is past a manifest's limits.
type limitedDisk struct {
	filesys.FileSystem
	// refusal is kept because kustomize swallows some errors and rewords the rest.
	refusal error
	budget  budget
}

func (d *limitedDisk) ReadFile(path string) ([]byte, error) {
	if d.refusal != nil {
		return nil, d.refusal
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	// A kustomization has patches as strings, which are parsed in their turn.
	d.budget.inStrings = isKustomization(path)
	err = eachDocument(file, func(document []byte) error {
		if err := d.budget.spend(document); !errors.Is(err, errSyntax) {
			return err
		}
		return nil // a generator's input can be anything
	})
	if errors.Is(err, errLimit) {
		d.refusal = fmt.Errorf("%s: %w", path, err)
		return nil, d.refusal
	}
	return d.FileSystem.ReadFile(path)
}
