package web

import (
	"net/http"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/time/rate"

	"verifeed/feed/feedhttp"
)

// limiterKeys bounds a limiter's memory. The key longest unseen is forgotten.
const limiterKeys = 1 << 16

// A Limiter gives each key its own rate.
type Limiter struct {
	perSecond float64
	burst     int
	mu        sync.Mutex
	buckets   *simplelru.LRU[string, *rate.Limiter]
}

// NewLimiter returns a limiter that allows each key a burst, and then a rate.
func NewLimiter(perSecond float64, burst int) *Limiter {
	buckets, _ := simplelru.NewLRU[string, *rate.Limiter](limiterKeys, nil) // fails only on a size of 0
	return &Limiter{perSecond: perSecond, burst: burst, buckets: buckets}
}

// Take uses n of a key's rate, or returns a 429 [*feedhttp.Problem].
func (l *Limiter) Take(key string, n int) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	bucket, ok := l.buckets.Get(key)
	if !ok {
		bucket = rate.NewLimiter(rate.Limit(l.perSecond), l.burst)
		l.buckets.Add(key, bucket)
	}
	if bucket.AllowN(time.Now(), n) {
		return nil
	}
	problem := feedhttp.NewProblem(http.StatusTooManyRequests, "rate_limited", "Too many requests; send this again after Retry-After.")
	problem.RetryAfter = time.Duration((float64(n) - bucket.Tokens()) / l.perSecond * float64(time.Second))
	return problem
}
