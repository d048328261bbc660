package remedy

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/mountsight/mountsight/pkg/api"
)

var reloadLine = regexp.MustCompile(`^([a-z0-9-]+)\s*[=:]\s*(.*)$`)

// ParseReloads reads an api.ReloadAnnotation, and gives each container's program and arguments.
// It is a JSON object, or lines of CONTAINER=COMMAND, or for a pod of one container just the command.
func ParseReloads(annotation string, containers []string) (map[string][]string, error) {
	written, err := splitReloads(strings.TrimSpace(annotation), containers)
	if err != nil {
		return nil, fmt.Errorf("%s %w", api.ReloadAnnotation, err)
	}
	commands := map[string][]string{}
	for container, command := range written {
		words := []string{"sh", "-c", command}
		if strings.HasPrefix(command, `["`) && json.Unmarshal([]byte(command), &words) != nil || command == "" {
			return nil, fmt.Errorf("%s has no command for container %s", api.ReloadAnnotation, container)
		} else if !slices.Contains(containers, container) {
			return nil, fmt.Errorf("%s names container %s, which the pod lacks", api.ReloadAnnotation, container)
		}
		commands[container] = words
	}
	return commands, nil
}

func splitReloads(annotation string, containers []string) (map[string]string, error) {
	written := map[string]string{}
	if strings.HasPrefix(annotation, "{") {
		var values map[string]json.RawMessage
		if json.Unmarshal([]byte(annotation), &values) != nil {
			return nil, errors.New("is no JSON object")
		}
		for container, value := range values {
			var script string
			var words []string
			if json.Unmarshal(value, &script) != nil && json.Unmarshal(value, &words) == nil && len(words) > 0 {
				compact, _ := json.Marshal(words) // they are strings
				script = string(compact)
			}
			written[container] = script
		}
		return written, nil
	}
	for line := range strings.Lines(annotation) {
		switch parts := reloadLine.FindStringSubmatch(strings.TrimSpace(line)); {
		case parts != nil:
			written[parts[1]] = parts[2]
		case strings.TrimSpace(line) == "":
		case len(containers) == 1 && len(written) == 0:
			return map[string]string{containers[0]: annotation}, nil
		default:
			return nil, errors.New("has a line that is not CONTAINER=COMMAND")
		}
	}
	return written, nil
}
