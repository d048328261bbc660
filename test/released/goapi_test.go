package released

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/mountsight/mountsight/test/agenttest"
)

const publicPackages = "github.com/mountsight/mountsight/pkg/"

func TestGoAPI(t *testing.T) {
	var facts []string
	for _, pkg := range loadPublicPackages(t) {
		for _, name := range pkg.Scope().Names() {
			if token.IsExported(name) {
				facts = append(facts, objectFacts(pkg.Name()+"."+name, pkg.Scope().Lookup(name))...)
			}
		}
	}
	requirePinned(t, "go-api.txt", facts)
}

// loadPublicPackages reads the compiler's export data, which is quicker than checking the sources.
func loadPublicPackages(t *testing.T) []*types.Package {
	t.Helper()
	list := exec.Command("go", "list", "-export", "-f", "{{.ImportPath}}\t{{.Export}}\t{{.Dir}}", publicPackages+"...")
	list.Stderr = t.Output()
	out, err := list.Output()
	agenttest.Must(t, err)
	var packages []*types.Package
	for line := range strings.Lines(string(out)) {
		fields := strings.Split(strings.TrimSpace(line), "\t")
		path, export, dir := fields[0], fields[1], fields[2]
		// go test reuses a result until something that the test itself opened changes.
		_, err := os.ReadDir(dir)
		agenttest.Must(t, err)
		open := func(string) (io.ReadCloser, error) { return os.Open(export) }
		pkg, err := importer.ForCompiler(token.NewFileSet(), "gc", open).Import(path)
		agenttest.Must(t, err)
		packages = append(packages, pkg)
	}
	return packages
}

func objectFacts(name string, object types.Object) []string {
	switch object := object.(type) {
	case *types.Const:
		return []string{fmt.Sprintf("%s const %s = %s", name, spell(object.Type()), object.Val().ExactString())}
	case *types.TypeName:
		return append(shapeFacts(name, object.Type()), methodFacts(name, object.Type())...)
	case *types.Func:
		return []string{name + " " + signature(object.Signature())}
	default:
		return []string{name + " var " + spell(object.Type())}
	}
}

// shapeFacts gives each field of a struct a line, so that the struct can gain fields.
func shapeFacts(name string, t types.Type) []string {
	structure, isStruct := t.Underlying().(*types.Struct)
	if !isStruct {
		return []string{name + " type " + spell(t.Underlying())}
	}
	facts := []string{name + " type struct"}
	for field := range structure.Fields() {
		if !field.Exported() {
			continue
		}
		kind := "field"
		if field.Embedded() {
			kind = "embedded"
		}
		facts = append(facts, fmt.Sprintf("%s.%s %s %s", name, field.Name(), kind, spell(field.Type())))
	}
	return facts
}

func methodFacts(name string, t types.Type) []string {
	var facts []string
	for receiver, methods := range map[string]types.Type{"a value": t, "a pointer": types.NewPointer(t)} {
		for selection := range types.NewMethodSet(methods).Methods() {
			method := selection.Obj().(*types.Func)
			if method.Exported() {
				facts = append(facts,
					fmt.Sprintf("%s.%s on %s %s", name, method.Name(), receiver, signature(method.Signature())))
			}
		}
	}
	return facts
}

// signature leaves out the parameters' names, on which no caller depends.
func signature(s *types.Signature) string {
	unnamed := func(tuple *types.Tuple) *types.Tuple {
		var variables []*types.Var
		for v := range tuple.Variables() {
			variables = append(variables, types.NewParam(token.NoPos, nil, "", v.Type()))
		}
		return types.NewTuple(variables...)
	}
	return spell(types.NewSignatureType(nil, nil, nil, unnamed(s.Params()), unnamed(s.Results()), s.Variadic()))
}

func spell(t types.Type) string { return types.TypeString(t, (*types.Package).Name) }
