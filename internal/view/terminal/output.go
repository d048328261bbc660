package terminal

import (
	"fmt"
	"io"
	"os"
)

// Output is standard output. It remembers a failed write, so that no command ends well with its answer lost.
type Output struct {
	To  io.Writer
	err error
}

func (o *Output) Write(p []byte) (int, error) {
	n, err := o.To.Write(p)
	if err != nil && o.err == nil {
		o.err = fmt.Errorf("cannot write the output: %w", err)
	}
	return n, err
}

// Err is the first failure.
func (o *Output) Err() error { return o.err }

func fileOf(out io.Writer) (*os.File, bool) {
	if checked, wrapped := out.(*Output); wrapped {
		out = checked.To
	}
	file, isFile := out.(*os.File)
	return file, isFile
}
