package gate

import "errors"

// Exit codes.
const (
	ExitReached    = 0
	ExitNotReached = 1
	ExitError      = 2
	ExitCannotTell = 3
)

// verdictError is a wait that ended with an answer other than "reached".
type verdictError struct {
	code    int
	message string
}

func (e *verdictError) Error() string { return e.message }

// Silent keeps a verdict's exit code, once its words are on standard output.
func Silent(verdict error) error {
	if verdict == nil {
		return nil
	}
	return &verdictError{code: ExitCode(verdict)}
}

// ExitCode is the plugin's exit code for a verdict, or for any other error.
func ExitCode(err error) int {
	if err == nil {
		return ExitReached
	}
	if verdict, ok := errors.AsType[*verdictError](err); ok {
		return verdict.code
	}
	return ExitError
}

// Verdict ends another command as a wait would, with an exit code other than ExitReached.
func Verdict(code int, message string) error { return &verdictError{code, message} }
