// Package crew runs short work on goroutines that stay a moment for more. A new
// goroutine's stack doubles several times on the way to its first HTTP request
// or signature, which costs as much as a tenth of that request.
package crew

import "time"

const stay = time.Second

// A Crew has as many goroutines as there is work for.
type Crew chan func()

// New returns a crew.
func New() Crew { return make(Crew) }

// Go starts work, and never waits.
func (c Crew) Go(work func()) {
	select {
	case c <- work:
	default:
		go c.serve(work)
	}
}

func (c Crew) serve(work func()) {
	for idle := time.NewTimer(stay); ; {
		work()
		idle.Reset(stay)
		select {
		case work = <-c:
		case <-idle.C:
			return
		}
	}
}
