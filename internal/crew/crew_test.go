package crew

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// The bubble fails the test if a goroutine stays for good.
func TestBlockedWorkHoldsUpNoOtherAndTheCrewLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var started atomic.Int64
		c := New()
		for round := int64(1); round <= 2; round++ {
			release := make(chan struct{})
			for range 10 * round {
				c.Go(func() { started.Add(1); <-release })
			}
			if synctest.Wait(); started.Swap(0) != 10*round {
				t.Errorf("not all of round %d has started", round)
			}
			close(release)
			synctest.Wait()
		}
		time.Sleep(2 * stay)
	})
}
