package environ

import (
	"strings"

	"github.com/mountsight/mountsight/internal/fact"
)

// References lists each $(NAME) of a value. Where there is one, the cut says how much text stands around it.
func References(value string) (names []string, cut fact.Cut) {
	text := 0
	for at := 0; at < len(value); at++ {
		rest := value[at:]
		if strings.HasPrefix(rest, "$$") {
			at++ // it stands for one $
		} else if strings.HasPrefix(rest, "$(") {
			if name, _, closed := strings.Cut(rest[2:], ")"); closed {
				names, cut.Before, text = append(names, name), text, 0
				at += len(name) + 2
				continue
			}
		}
		text++
	}
	if cut.After = text; len(names) != 1 {
		cut = fact.Cut{}
	}
	return names, cut
}
