package main

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"

	"verifeed/feed"
	"verifeed/profiles/capability"
)

const issuedAt = "2027-01-01T00:00:00.000Z"

// A shape describes a workload.
type shape struct {
	feeds        int
	events       int // of each feed; with 0, each announces 1 to 5 capabilities
	capabilities int // the names among which a feed's events announce and withdraw
}

// An agent is a signed feed, ready to serve.
type agent struct {
	signer    *feed.Signer
	entries   []byte // canonical, each with a comma after it
	ends      []int  // where each entry's comma ends
	head      *feed.Head
	documents map[string][]byte // by digest
	live      map[string]string // capabilities' digests
}

// generate signs a workload. The same shape gives the same bytes.
func generate(s shape) (agents []*agent, events int) {
	agents = make([]*agent, s.feeds)
	inParallel(s.feeds, runtime.GOMAXPROCS(0), func(i int) { agents[i] = newAgent(s, i) })
	for _, a := range agents {
		events += len(a.ends)
	}
	return agents, events
}

func newAgent(s shape, n int) *agent {
	seed := sha256.Sum256(fmt.Append(nil, s, n))
	a := &agent{signer: must(feed.NewSigner(seed[:])), documents: map[string][]byte{}, live: map[string]string{}}
	text := newProse(rand.New(rand.NewChaCha8(seed)))
	if s.events == 0 {
		s.events = 1 + text.IntN(5)
		s.capabilities = s.events
	}
	names, digests := make([]string, s.capabilities), make([]string, s.capabilities)
	label, about := text.words(2), text.words(30)
	for i := range names {
		names[i] = fmt.Sprintf("%s_%d", strings.ReplaceAll(text.words(2), " ", "_"), i)
		document := must(feed.Marshal(card(text, n, label, about, names[i])))
		digests[i] = feed.Digest(document)
		a.documents[digests[i]] = document
	}
	var tip feed.Position
	for seq := range s.events {
		i := seq
		if seq >= len(names) {
			i = text.IntN(len(names))
		}
		var payload any = capability.Withdraw(names[i], "maintenance")
		if a.live[names[i]] != "" && len(a.live) > 1 {
			delete(a.live, names[i])
		} else {
			a.live[names[i]], payload = digests[i], must(capability.Announce(names[i], "a2a", digests[i]))
		}
		e := must(a.signer.Entry(tip, issuedAt, payload))
		a.entries, tip = append(e.AppendJSON(a.entries), ','), e.Position()
		a.ends = append(a.ends, len(a.entries))
	}
	a.head = a.signer.Head(tip, issuedAt)
	return a
}

// card returns an A2A card with one skill, of about 1.5 KB, which is the size of the average real card.
func card(text prose, n int, label, about, skill string) map[string]any {
	modes, site := []string{"text/plain", "application/json"}, fmt.Sprintf("https://agent-%d.example", n)
	return map[string]any{
		"protocolVersion": "0.3.0", "preferredTransport": "JSONRPC", "version": "1.4.2", "name": label, "description": about,
		"url": site + "/a2a", "documentationUrl": site + "/docs", "provider": map[string]string{"organization": label, "url": site},
		"capabilities":      map[string]bool{"streaming": true, "pushNotifications": false},
		"defaultInputModes": modes, "defaultOutputModes": modes,
		"skills": []any{map[string]any{
			"id": skill, "name": text.words(3), "description": text.words(10 + text.IntN(50)), "tags": strings.Fields(text.words(4)),
			"examples": []string{text.words(20), text.words(20), text.words(20)}, "inputModes": modes, "outputModes": modes,
		}},
	}
}

// A prose draws made-up words as a language does: a few are everywhere, and most are rare.
type prose struct {
	*rand.Rand
	ranks *rand.Zipf
}

func newProse(r *rand.Rand) prose { return prose{r, rand.NewZipf(r, 1.1, 10, 200000)} }

// commonest draws from the ten commonest words alone.
func (p prose) commonest() prose { return prose{p.Rand, rand.NewZipf(p.Rand, 1.1, 10, 9)} }

func (p prose) words(n int) string {
	const consonants, vowels = "bdfgklmnprstvz", "aeiou"
	var text []byte
	for range n {
		for rank := p.ranks.Uint64() + 70; rank > 0; rank /= 70 {
			text = append(text, consonants[rank%14], vowels[rank/14%5])
		}
		text = append(text, ' ')
	}
	return string(text[:len(text)-1])
}
