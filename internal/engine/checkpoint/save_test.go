package checkpoint

import (
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/mountsight/mountsight/test/agenttest"
)

// Another goroutine encodes a heavy pod's copy. Whatever two copies have in common is the model's.
func TestASavedPodSharesNoMemory(t *testing.T) {
	for _, name := range []string{"v2.json", "v2-busy.json", "v3.json", "v3-forks.json"} {
		data, err := os.ReadFile(filepath.Join("testdata", name))
		agenttest.Must(t, err)
		saved, err := Decode(data, nil)
		agenttest.Must(t, err)
		for _, p := range saved.Pods {
			requireApart(t, name, reflect.ValueOf(savePod(p)), reflect.ValueOf(savePod(p)))
		}
	}
}

func requireApart(t *testing.T, at string, a, b reflect.Value) {
	kind := a.Kind()
	holds := kind == reflect.Pointer && !a.IsNil() || (kind == reflect.Map || kind == reflect.Slice) && a.Len() > 0
	switch {
	case kind == reflect.Struct && a.Type().PkgPath() != "time":
		for i := range a.NumField() {
			requireApart(t, at+"."+a.Type().Field(i).Name, a.Field(i), b.Field(i))
		}
	case !holds || b.IsNil():
	case a.Pointer() == b.Pointer():
		t.Errorf("%s is shared", at)
	case kind == reflect.Pointer:
		requireApart(t, at, a.Elem(), b.Elem())
	case kind == reflect.Map:
		for _, key := range a.MapKeys() {
			requireApart(t, at, a.MapIndex(key), b.MapIndex(key))
		}
	default:
		for i := range min(a.Len(), b.Len()) {
			requireApart(t, at, a.Index(i), b.Index(i))
		}
	}
}
