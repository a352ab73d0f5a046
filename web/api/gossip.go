package api

import (
	"errors"
	"io"
	"net/http"
	"strconv"

	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/web"
)

// itemsPerChange is how many heads and proofs an address may exchange for each change that its rate allows.
const itemsPerChange = 10

func (s routes) mountGossip() {
	// It only reads, but each answer costs a signature.
	heads := peers.route("GET /v1/heads/{did}", web.Anyone, "The latest head verified of an agent's feed, a peer's log or our own, with our cosignature")
	heads.Query = map[string]string{"seq": "Vouch for this earlier entry instead, and show it"}
	s.Handle(heads, s.ifShared(s.head))
	rate := itemsPerChange * s.RateLimit
	strangers := web.NewLimiter(float64(rate), 10*rate+2*feedhttp.MaxGossipItems)
	s.Handle(peers.route("POST /v1/gossip", web.Anyone, "Compare {heads, evidence} with ours, and with {cursor} hear of the feeds that have changed"),
		func(w http.ResponseWriter, r *http.Request) error { return s.gossip(w, r, strangers) })
}

func (s routes) head(w http.ResponseWriter, r *http.Request) error {
	seq := int64(feed.NoSeq)
	if values := r.URL.Query(); values.Has("seq") {
		n, err := strconv.ParseUint(values.Get("seq"), 10, 53)
		if err != nil {
			return feedhttp.NewProblem(http.StatusBadRequest, "bad_parameter", "seq must be an integer from 0 to 2^53-1.")
		}
		seq = int64(n)
	}
	w.Header().Set("Cache-Control", "no-cache")
	attestation, err := s.Peers.Attest(r.Context(), r.PathValue("did"), seq)
	return answer(w, attestation, err)
}

func (s routes) gossip(w http.ResponseWriter, r *http.Request, strangers *web.Limiter) error {
	pay := func(items int) error {
		if stranger := web.CallerOf(r.Context()).Stranger(); stranger != "" {
			return strangers.Take(stranger, items)
		}
		return nil
	}
	body, err := limitedBody(w, r, feedhttp.MaxGossipSize)
	if err != nil {
		return err
	}
	data, err := io.ReadAll(&meteredReader{Reader: body, pay: pay})
	if err != nil {
		return err
	}
	message, err := feedhttp.ParseGossip(data, feedhttp.MaxGossipItems)
	if refusal, ok := errors.AsType[*feed.Error](err); ok {
		return feedhttp.NewProblem(http.StatusUnprocessableEntity, string(refusal.Reason), "The gossip is refused: %s.", refusal.Message)
	}
	reply, err := s.Peers.Answer(r.Context(), message, pay)
	return answer(w, reply, err)
}
