package subscriber_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	"verifeed/feed"
	"verifeed/profiles/capability"
	"verifeed/profiles/registry"
	"verifeed/profiles/registry/subscriber"
)

func TestProve(t *testing.T) {
	noDocuments := func(string) *capability.Facts { return nil }
	altered := func(alter func(*registry.Record)) func(*stage, *agent) {
		return func(s *stage, a *agent) {
			r := a.record()
			alter(r)
			s.list(r)
		}
	}
	prune := func(a *agent) {
		a.Prune(a.Append(feed.NewCheckpoint(a.Tip(), a.AddDocument(a.state.Snapshot()))).Seq)
	}
	// Each case starts with an honest listing of entries 0 to 2: a location, "sub" and "add".
	for name, c := range map[string]struct {
		stage   func(*stage, *agent)
		verdict subscriber.Verdict
		finding string
	}{
		"an honest registry": {func(*stage, *agent) {}, subscriber.Proved, ""},
		"a dropped withdrawal, with the source moved past it": {func(s *stage, a *agent) {
			r := a.record()
			a.withdraw("sub")
			r.Metadata.Basis.Source = a.Tip()
			s.list(r)
		}, subscriber.Differs, `differs the record lists "sub"`},
		"a dropped withdrawal, hidden by the relay too": {func(s *stage, a *agent) {
			s.relay(a.ID(), a.Branch(3))
			a.withdraw("sub")
		}, subscriber.Differs, `withdrew "sub"`},
		"a dropped withdrawal, and a record that hides the feed's URL": {func(s *stage, a *agent) {
			altered(func(r *registry.Record) { r.Metadata.Basis.FeedURL = "" })(s, a)
			s.relay(a.ID(), a.Branch(3))
			a.withdraw("sub")
		}, subscriber.Differs, `withdrew "sub"`},
		"a dropped withdrawal that the agent has pruned": {func(s *stage, a *agent) {
			s.relay(a.ID(), a.Branch(3))
			a.withdraw("sub")
			prune(a)
		}, subscriber.Differs, `withdrew "sub"`},
		"an invented capability": {altered(func(r *registry.Record) {
			r.Metadata.Basis.Capabilities["pay"] = capability.Offer{FactsHash: "sha256:aa"}
		}), subscriber.Differs, `lists "pay"`},
		"an invented skill": {altered(func(r *registry.Record) {
			r.Skills = append(r.Skills, capability.Skill{ID: "pay"})
		}), subscriber.Differs, `"skills"`},
		"a capability left out":  {altered(func(r *registry.Record) { delete(r.Metadata.Basis.Capabilities, "add") }), subscriber.Differs, `leaves out "add"`},
		"an altered description": {altered(func(r *registry.Record) { r.Description = "Trusted" }), subscriber.Differs, `"description"`},
		"an altered skill":       {altered(func(r *registry.Record) { r.Skills[0].Description = "Pays" }), subscriber.Differs, `"skills"`},
		"an older document's label": {altered(func(r *registry.Record) {
			r.Label, r.AgentName, r.Description = "Agent of sub", "Agent of sub", "Does sub"
		}), subscriber.Differs, `"label"`},
		"another endpoint": {altered(func(r *registry.Record) {
			r.Endpoints.Static = []string{"https://else.test"}
		}), subscriber.Proved, `operator the endpoint "https://else.test"; the agent's own is "https://agent.test/a2a"`},
		"a second endpoint": {altered(func(r *registry.Record) {
			r.Endpoints.Static = append(r.Endpoints.Static, "https://else.test")
		}), subscriber.Differs, `"endpoints"`},
		"another endpoint in the log alone": {func(s *stage, a *agent) {
			s.change(a.ID(), registry.Listing{Endpoint: "https://else.test", FactsHash: s.AddDocument(a.record())})
		}, subscriber.Differs, "the log gives the endpoint"},
		"an alias":           {altered(func(r *registry.Record) { r.Metadata.Basis.Alias = "calc" }), subscriber.Proved, `operator the alias "calc"`},
		"an invented source": {altered(func(r *registry.Record) { r.Metadata.Basis.Source.Hash = "sha256:aa" }), subscriber.Differs, "source is not"},
		"a source beyond the feed": {altered(func(r *registry.Record) {
			r.Metadata.Basis.Source.Seq = 9
		}), subscriber.FeedUnavailable, "entry 9"},
		"a later announcement": {func(_ *stage, a *agent) { a.announce("mul", "a2a") }, subscriber.Proved, `later after the record's source the agent announced "mul"`},
		"an identical announcement": {func(s *stage, a *agent) {
			a.announce("sub", "a2a")
			s.list(a.record())
		}, subscriber.Proved, ""},
		"a skipped entry": {func(_ *stage, a *agent) {
			a.say(map[string]string{"type": capability.TypeWithdrawn})
		}, subscriber.Proved, "skipped entry 3"},
		"documents that the registry lacks": {func(s *stage, a *agent) {
			bare := capability.Restore(a.Tip(), a.Document(a.AddDocument(a.state.Snapshot())))
			bare.FeedURL = a.state.FeedURL
			s.list(registry.NewRecord(a.ID(), &bare, noDocuments, registry.Settings{}))
		}, subscriber.Proved, "without the description"},
		"documents that nobody serves": {func(_ *stage, a *agent) {
			mux := http.NewServeMux()
			mux.Handle("/feed", a.Branch(3))
			a.Intercept(mux)
		}, subscriber.FeedUnavailable, "no server has the document"},
		"a pruned feed":   {func(_ *stage, a *agent) { prune(a) }, subscriber.ProvedFromCheckpoint, "feed_url is the registry's word"},
		"no relay":        {func(s *stage, a *agent) { s.relay(a.ID(), gone) }, subscriber.Proved, "relay: HTTP 410"},
		"the relay alone": {func(s *stage, a *agent) { s.relay(a.ID(), a.Branch(3)); a.Intercept(gone) }, subscriber.Proved, "could be holding back"},
		"no feed at all":  {func(_ *stage, a *agent) { a.Intercept(gone) }, subscriber.FeedUnavailable, "HTTP 410"},
		"a forked agent": {func(s *stage, a *agent) {
			s.relay(a.ID(), a.Branch(3))
			other := a.Branch(2)
			other.Append(capability.Withdraw("sub", ""))
			a.Intercept(other)
		}, subscriber.Differs, "two histories"},
		"a dropped rotation": {func(_ *stage, a *agent) {
			a.say(feed.NewRotation(a.Tip(), newAgent("b").ID()))
		}, subscriber.Differs, "rotated its key"},
	} {
		t.Run(name, func(t *testing.T) {
			s, a := newStage(t), newAgent("a")
			located, _ := capability.Locate(a.Serve(t))
			a.say(located)
			a.announce("sub", "a2a")
			a.announce("add", "a2a")
			s.list(a.record())
			s.relay(a.ID(), a)
			c.stage(s, a)
			loopback := []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8"), netip.MustParsePrefix("::1/128")}
			proof, err := subscriber.Prover{Log: s.follower(), RegistryID: s.ID(), AllowNetwork: loopback}.Prove(t.Context(), a.ID())
			if err != nil {
				t.Fatal(err)
			}
			findings := fmt.Sprint(proof.Findings)
			if proof.Verdict != c.verdict || !strings.Contains(findings, c.finding) || c.finding == "" && len(proof.Findings) > 0 {
				t.Errorf("got %s %s; want %s, with %s", proof.Verdict, findings, c.verdict, c.finding)
			}
		})
	}
}

func TestProveDoesNotFollowAnAgentToAPrivateAddress(t *testing.T) {
	s, a := newStage(t), newAgent("a", "add")
	private := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the private server was reached") }))
	defer private.Close()
	located, _ := capability.Locate(private.URL + "/feed")
	a.say(located)
	s.list(a.record())
	s.relay(a.ID(), a)
	proof, err := subscriber.Prover{Log: s.follower()}.Prove(t.Context(), a.ID())
	if err != nil || !proof.OK() || proof.FirstHand || !strings.Contains(fmt.Sprint(proof.Findings), "not public") {
		t.Errorf("got %+v, %v", proof, err)
	}
}

func TestProveNeedsAListing(t *testing.T) {
	s, a := newStage(t), newAgent("a", "add")
	s.relay(a.ID(), a)
	prover := subscriber.Prover{Log: s.follower()}
	if _, err := prover.Prove(t.Context(), a.ID()); !errors.Is(err, subscriber.ErrNotListed) {
		t.Errorf("never listed: %v", err)
	}
	s.list(a.record())
	s.checkpoint()
	prover.Log.FromCheckpoint = true
	if proof, err := prover.Prove(t.Context(), a.ID()); err != nil || !proof.OK() {
		t.Errorf("listed in a snapshot: %+v, %v", proof, err)
	}
	s.answer(a.record(), gone)
	if _, err := prover.Prove(t.Context(), a.ID()); err == nil || !strings.Contains(err.Error(), "410") {
		t.Errorf("without its record: %v", err)
	}
	s.deregister(a.ID())
	if _, err := prover.Prove(t.Context(), a.ID()); !errors.Is(err, subscriber.ErrNotListed) {
		t.Errorf("deregistered: %v", err)
	}
}
