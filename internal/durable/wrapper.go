package durable

// A Wrapper stands around the writes on which the log depends, so that a test
// can lose one, or store it and report a failure. nil lets them through.
type Wrapper func(what Write, write func() error) error

// A Write is one of the two steps that come before a head is served.
type Write string

// The steps.
const (
	Commit Write = "commit"
	Mark   Write = "mark"
)

// Do makes a write.
func (w Wrapper) Do(what Write, write func() error) error {
	if w == nil {
		return write()
	}
	return w(what, write)
}
