package released

import (
	"cmp"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
)

// TestAPIFields reads the types, which also covers the fields that an answer
// rarely has. TestRoutes checks that the agent serves these types.
func TestAPIFields(t *testing.T) {
	facts := typeFacts("findings", reflect.TypeFor[api.FindingList]())
	facts = append(facts, typeFacts("volumes", reflect.TypeFor[api.VolumeList]())...)
	facts = append(facts, typeFacts("deliveries", reflect.TypeFor[api.DeliveryList]())...)
	requirePinned(t, "api-fields.txt", facts)
}

// typeFacts lists the paths that encoding/json writes for a type, and their JSON types.
func typeFacts(path string, t reflect.Type) []string {
	switch {
	case t == reflect.TypeFor[time.Time]():
		return []string{path + " time"}
	case t.Implements(reflect.TypeFor[json.Marshaler]()):
		return []string{path + " in an encoding of its own"}
	case t.Kind() == reflect.Pointer:
		return typeFacts(path, t.Elem())
	case t.Kind() == reflect.Slice:
		return typeFacts(path+"[]", t.Elem())
	case t.Kind() != reflect.Struct:
		return []string{path + " " + t.Kind().String()}
	}
	var facts []string
	for field := range t.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case name == "-" || !field.IsExported() && !field.Anonymous:
		case name == "" && field.Anonymous:
			facts = append(facts, typeFacts(path, field.Type)...)
		case strings.Contains(options, "string"):
			facts = append(facts, child(path, cmp.Or(name, field.Name))+" quoted")
		default:
			facts = append(facts, typeFacts(child(path, cmp.Or(name, field.Name)), field.Type)...)
		}
	}
	return facts
}

// valueFacts lists the paths of the leaves in a document, and their JSON types.
func valueFacts(t *testing.T, path string, value json.RawMessage) []string {
	t.Helper()
	var facts []string
	switch value[0] {
	case '{':
		var fields map[string]json.RawMessage
		agenttest.Must(t, json.Unmarshal(value, &fields))
		for name, field := range fields {
			facts = append(facts, valueFacts(t, child(path, name), field)...)
		}
	case '[':
		var items []json.RawMessage
		agenttest.Must(t, json.Unmarshal(value, &items))
		facts = append(facts, path+" array")
		for _, item := range items {
			facts = append(facts, valueFacts(t, path+"[]", item)...)
		}
	case '"':
		facts = append(facts, path+" string")
	case 't', 'f':
		facts = append(facts, path+" bool")
	case 'n': // A null has no type to pin.
	default:
		facts = append(facts, path+" number")
	}
	return facts
}
