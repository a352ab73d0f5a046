package webhook

import (
	"bytes"
	"context"
	"crypto/rand"
	"net/http"

	"github.com/go-json-experiment/json"

	"verifeed/feed/feedhttp"
	"verifeed/internal/egress"
	"verifeed/internal/resource"
)

// maxStrangers bounds all strangers' webhooks together, since addresses and domains can be bought.
const maxStrangers = 10000

// admit refuses a stranger's URL that is blocked, or past a quota.
func (s *Sender) admit(url, stranger string) error {
	if s.Blocked(url) {
		return feedhttp.NewProblem(http.StatusForbidden, blocked.Code, "%s", blocked.Message)
	}
	var (
		domain               = egress.Domain(url)
		all, owned, inDomain int
	)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, h := range s.hooks {
		if h.row.Owner == "" || h.row.URL == url {
			continue
		}
		if all++; h.row.Owner == stranger {
			owned++
		}
		if h.domain == domain {
			inDomain++
		}
	}
	refuse := func(party string, quota int, advice string) error {
		return feedhttp.NewProblem(http.StatusForbidden, "quota_exceeded", "%s already has its quota of %d webhooks; %s.", party, quota, advice)
	}
	switch {
	case owned >= s.PerAddress:
		return refuse(stranger, s.PerAddress, "delete one, or have the operator raise --webhooks-per-address")
	case inDomain >= s.PerDomain:
		return refuse(domain, s.PerDomain, "delete one, or have the operator raise --webhooks-per-domain")
	case all >= maxStrangers:
		return refuse("The registry", maxStrangers, "use a long poll, or have the operator add yours")
	}
	return nil
}

// challenge asks a URL for its consent. The answer must be the challenge alone,
// so a server that only reflects what it is sent has not consented.
func (s *Sender) challenge(ctx context.Context, url string) error {
	challenge := resource.Challenge{Type: resource.ChallengeType, FeedID: s.Log.Key().FeedID, Challenge: rand.Text()}
	body, err := json.Marshal(challenge)
	if err != nil {
		return err
	}
	answer, err := s.post(ctx, url, body)
	if err != nil {
		trouble := explain(err)
		return feedhttp.NewProblem(http.StatusUnprocessableEntity, trouble.Code, "The URL was sent a challenge. %s", trouble.Message)
	}
	if string(bytes.TrimSpace(answer)) != challenge.Challenge {
		return feedhttp.NewProblem(http.StatusUnprocessableEntity, "challenge_failed",
			`The URL did not echo the challenge. To a POST of {"type": %q, "challenge": TEXT}, it must answer 200 with TEXT alone as the body.`, challenge.Type)
	}
	return nil
}
