package cli

import (
	"strings"
	"syscall"
	"testing"
)

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, syscall.ENOSPC }

func TestALostAnswerIsAnError(t *testing.T) {
	var out, errOut strings.Builder
	args := []string{"scan", "--help"}
	if good, lost := Main(t.Context(), args, &out, &errOut), Main(t.Context(), args, fullDisk{}, &errOut); good != 0 ||
		lost != 2 {
		t.Errorf("exit %d, and on a full disk %d: %s", good, lost, &errOut)
	}
}
