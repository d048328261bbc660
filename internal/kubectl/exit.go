package kubectl

import "errors"

// Exit codes.
const (
	exitReached    = 0
	exitNotReached = 1
	exitError      = 2
	exitCannotTell = 3
)

// verdictError is a wait that ended with an answer other than "reached".
type verdictError struct {
	code    int
	message string
}

func (e *verdictError) Error() string { return e.message }

// printed keeps a verdict's exit code, once its words are on standard output.
func printed(verdict error) error {
	if verdict == nil {
		return nil
	}
	return &verdictError{code: exitCode(verdict)}
}

func exitCode(err error) int {
	if err == nil {
		return exitReached
	}
	if verdict, ok := errors.AsType[*verdictError](err); ok {
		return verdict.code
	}
	return exitError
}
