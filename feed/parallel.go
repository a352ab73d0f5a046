package feed

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// chunk is how many entries a goroutine takes at a time: about a millisecond's work.
const chunk = 64

// inChunks calls f for ranges that cover 0 to n-1, on all cores if that pays,
// and returns the error of the lowest range that failed.
func inChunks(n int, f func(from, to int) error) error {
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
			if errs[c] = f(c*chunk, min(n, (c+1)*chunk)); errs[c] != nil {
				failed.Store(true)
			}
			if len(errs) > 1 {
				runtime.Gosched() // short work, such as a push, need not wait out a time slice at each step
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
