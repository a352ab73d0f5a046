package feed

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// chunk is how many entries a goroutine takes at a time: about a millisecond's work.
const chunk = 32

// each calls f for 0 to n-1, on all cores if that pays, and returns the error
// of the lowest index that failed.
func each(n int, f func(i int) error) error {
	var (
		next   atomic.Int64
		failed atomic.Bool
		errs   = make([]error, (n+chunk-1)/chunk)
	)
	work := func() {
		for !failed.Load() {
			c := int(next.Add(1)) - 1
			if c >= len(errs) {
				return
			}
			for i := c * chunk; i < min(n, (c+1)*chunk) && errs[c] == nil; i++ {
				errs[c] = f(i)
			}
			if errs[c] != nil {
				failed.Store(true)
			}
		}
	}
	var helpers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), len(errs)) - 1 {
		helpers.Go(work)
	}
	work()
	helpers.Wait()
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}
