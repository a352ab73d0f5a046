// Package clock waits without outlasting a context.
package clock

import (
	"context"
	"time"
)

// Sleep returns after d, or once ctx has ended, with ctx's error.
func Sleep(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}
