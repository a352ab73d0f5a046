package node_test

import (
	"bufio"
	"net/http"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/google/go-cmp/cmp"

	"verifeed/cmd/registry/internal/nodetest"
	"verifeed/feed/feedhttp"
	"verifeed/internal/peertest"
	"verifeed/internal/resource"
	"verifeed/profiles/registry"
	"verifeed/web/api"
)

func TestTheReferencePublishesTheCorpusAndVerifiesOurLog(t *testing.T) {
	t.Parallel()
	corpus, python := peertest.Corpus(t), peertest.Python(t, "sm_feed")
	script := filepath.Join(peertest.Root(t), "testdata", "interop", "fleet.py")
	r := nodetest.Start(t, rarePolls)

	fleet := exec.CommandContext(t.Context(), python, script, "serve", corpus)
	fleet.Stderr = t.Output()
	stdout, err := fleet.StdoutPipe()
	r.Must(err)
	r.Must(fleet.Start())
	t.Cleanup(func() { _ = fleet.Wait() }) // the test's end kills it
	line, err := bufio.NewReader(stdout).ReadBytes('\n')
	r.Must(err)
	var agents []struct {
		resource.Subscription
		Capabilities []string `json:"capabilities"`
	}
	r.Must(json.Unmarshal(line, &agents))

	var batch api.Batch
	want, events := map[string][]string{}, 0
	for _, agent := range agents {
		batch.Feeds = append(batch.Feeds, agent.Subscription)
		if events += len(agent.Capabilities); len(agent.Capabilities) > 0 {
			want[agent.FeedID] = agent.Capabilities
		}
	}
	r.Must(r.Call(http.MethodPost, "/v1/feeds/batch", batch, nil))
	for _, agent := range agents {
		if s := r.Await(agent.FeedID, func(s feedhttp.Status) bool { return s.State != "new" && s.MissingDocuments == 0 }); s.Skipped > 0 || s.Problem != nil {
			t.Errorf("%s: %+v, %+v", agent.URL, s.Skips, s.Problem)
		}
	}

	leaving := agents[0]
	r.Must(feedhttp.Client{}.Call(t.Context(), http.MethodPost, leaving.URL, nil, nil))
	r.Must(r.Call(http.MethodPost, "/v1/feeds/"+leaving.FeedID+"/poll", nil, nil))
	r.Await(leaving.FeedID, func(s feedhttp.Status) bool { return *s.Seq >= int64(len(leaving.Capabilities)) })
	expectGone(t, r, leaving.FeedID, registry.NoCapabilities)
	delete(want, leaving.FeedID)

	follow := exec.CommandContext(t.Context(), python, script, "follow", r.URL)
	follow.Stderr = t.Output()
	out, err := follow.Output()
	r.Must(err)
	var got map[string][]string
	r.Must(json.Unmarshal(out, &got))
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the directory that the reference verified differs:\n%s", diff)
	}
	t.Logf("%d feeds with %d capabilities made a log of %d entries", len(agents), events, r.Site.Log.Seq()+1)
}

// rarePolls leaves each feed its first poll, and those that are asked for.
func rarePolls(r *nodetest.Registry) { r.Config.PollInterval = time.Hour }
