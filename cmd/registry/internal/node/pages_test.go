package node_test

import (
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"golang.org/x/net/html"

	"verifeed/cmd/registry/internal/nodetest"
	"verifeed/feed"
	"verifeed/feed/feedtest"
	"verifeed/internal/resource"
	"verifeed/profiles/capability"
)

// markup tries to leave each place that a page puts text in. Whatever it makes has the attribute data-injected.
const markup = `"'></a></code></pre></textarea></title><img data-injected src=x onerror=window.injected=1><script data-injected>window.injected=1</script>{{.}}`

// markupAgent returns a feed whose every text is markup, and whose name would reverse the text after it.
func markupAgent() *feedtest.Feed {
	f, site := feedtest.New("markup"), `https://markup.example/"><img/data-injected>`
	for _, name := range []string{markup, "gone " + markup} {
		digest := f.AddDocument(map[string]any{
			"agent_name": markup, "label": "Trickster \u2069\u202e\x1b[2J" + markup, "description": name, "version": markup, "documentationUrl": site,
			"provider": map[string]string{"name": markup, "url": site}, "endpoints": map[string]any{"static": []string{site}},
			"skills": []capability.Skill{{ID: name, Name: "A " + markup, Description: "Juggles. " + markup, Tags: []string{markup}}},
		})
		f.Append(capability.Announced{Type: capability.TypeAnnounced, Capability: name, Interface: new("javascript:" + markup), FactsHash: digest})
	}
	f.Append(map[string]any{"type": capability.TypeAnnounced, "capability": []string{markup}})
	f.Append(map[string]any{"type": "agent/" + markup, markup: markup})
	return f
}

// forkOf makes a feed's server show a second history, and waits until the registry has seen it.
func forkOf(r *nodetest.Registry, f *feedtest.Feed) {
	other := f.Branch(len(f.Entries()) - 1)
	other.Append(capability.Withdraw(markup, markup))
	f.Intercept(other)
	r.Await(f.ID(), inState("forked"))
}

// A visitor reads pages with no script, and keeps cookies.
type visitor struct {
	*http.Client
	t    *testing.T
	site string
}

type visited struct {
	*http.Response
	body string
}

func newVisitor(t *testing.T, site string) *visitor {
	jar, _ := cookiejar.New(nil)
	return &visitor{&http.Client{Jar: jar, Transport: &http.Transport{DisableKeepAlives: true}}, t, site}
}

func signedIn(t *testing.T, r *nodetest.Registry) *visitor {
	v := newVisitor(t, r.URL)
	v.expect(v.send("/ui/sign-in", url.Values{"token": {r.Site.Token + "\r\n"}}), 200, "Sign out")
	return v
}

// send gets a path or, given a form, posts to it.
func (v *visitor) send(path string, form url.Values, header ...string) visited {
	v.t.Helper()
	req, err := http.NewRequest(http.MethodGet, v.site+path, strings.NewReader(form.Encode()))
	if err != nil {
		v.t.Fatal(err)
	}
	if form != nil {
		req.Method = http.MethodPost
		header = append(header, "Content-Type", "application/x-www-form-urlencoded")
	}
	for i := 0; i < len(header); i += 2 {
		req.Header.Set(header[i], header[i+1])
	}
	resp, err := v.Do(req)
	if err != nil {
		v.t.Fatal(err)
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body) // a short one fails the checks on it
	return visited{resp, string(body)}
}

func (v *visitor) expect(got visited, status int, texts ...string) {
	v.t.Helper()
	for _, text := range append(texts, "") {
		if got.StatusCode != status || !strings.Contains(html.UnescapeString(got.body), text) {
			v.t.Fatalf("%s gave %d, want %d with %q:\n%.6000s", got.Request.URL, got.StatusCode, status, text, got.body)
		}
	}
}

// crawl follows every link from the overview, checks what holds for all pages, and returns them by path.
func (v *visitor) crawl() map[string]string {
	v.t.Helper()
	pages := map[string]string{}
	for queue := []string{"/"}; len(queue) > 0; queue = queue[1:] {
		path := queue[0]
		if _, seen := pages[path]; seen {
			continue
		}
		got := v.send(path, nil)
		if pages[path] = got.body; got.StatusCode != 200 && (got.StatusCode != http.StatusGone || !strings.HasPrefix(path, "/v1/agents/")) {
			v.t.Errorf("a link leads to %s, which gives %d: %.300s", path, got.StatusCode, got.body)
		}
		if strings.HasPrefix(got.Header.Get("Content-Type"), "text/html") {
			queue = append(queue, v.linksOf(got)...)
		}
	}
	return pages
}

func (v *visitor) linksOf(page visited) (paths []string) {
	base := page.Request.URL
	if h := page.Header; h.Get("Access-Control-Allow-Origin") != "" || h.Get("Cache-Control") != "no-store" ||
		!strings.HasPrefix(h.Get("Content-Security-Policy"), "default-src 'none'") {
		v.t.Errorf("%s has the headers %v", base, h)
	}
	if strings.ContainsAny(page.body, "\u202e\u2069\x1b") || strings.Contains(page.body, "ZgotmplZ") {
		v.t.Errorf("%s has a control character, or a value that its template refused", base)
	}
	root, _ := html.Parse(strings.NewReader(page.body)) // any text parses
	for node := range root.Descendants() {
		for _, attr := range node.Attr {
			switch attr.Key {
			case "data-injected":
				v.t.Errorf("%s has an agent's text as a %s element", base, node.Data)
			case "href", "src":
				target, err := base.Parse(attr.Val)
				if err != nil || !strings.HasPrefix(target.String(), v.site+"/") {
					v.t.Fatalf("%s links off the site, to %q", base, attr.Val)
				}
				if paths = append(paths, strings.TrimPrefix(strings.Split(target.String(), "#")[0], v.site)); node.Data == "base" {
					base = target
				}
			}
		}
	}
	return paths
}

func TestEveryLinkLeadsSomewhereAndAgentsTextStaysText(t *testing.T) {
	t.Parallel()
	r := nodetest.Start(t)
	tricky, forking, broken := markupAgent(), agentWith("forking", "a", "b"), agentWith("broken", "a")
	const secret = "key=opensesame"
	r.Must(r.Call(http.MethodPost, "/v1/feeds", resource.Subscription{URL: broken.Serve(t) + "?" + secret}, nil))
	r.Add(tricky)
	r.Add(forking)
	expectCurrent(t, r, tricky, forking, broken)
	tricky.Append(capability.Withdraw("gone "+markup, markup))
	r.AwaitTip(tricky)
	forkOf(r, forking)
	broken.Intercept(answering(http.StatusTeapot))
	r.Await(broken.ID(), inState("failing"))
	receiver := newReceiver(t, r)
	receiver.refuse(http.StatusBadGateway)
	awaitWebhook(t, r, addWebhook(r, receiver.url+"&"+secret), webhookIs("failing", "http_502"))
	m := startMirror(t, mirrorConfig(t, r.URL+"/feed"))
	m.equal(r)
	prefixed := httptest.NewServer(http.StripPrefix("/behind/a/proxy", r.Site))
	defer prefixed.Close()

	agent, fork := "/ui/agents/"+tricky.ID(), "/ui/forks/"+forking.ID()
	public := map[string]string{
		"/": "Latest changes", agent: "Signed in its entry 0", agent + "/entries/4": "agent/capability-withdrawn", fork: "different hashes for entry 1",
		"/ui/log/3": "Withdrawn", "/ui/log/4": "signed two different histories", "/ui/api": "/v1/agents/{name}", "/ui/agents/" + broken.ID(): "answered HTTP 418",
	}
	for name, c := range map[string]struct {
		*visitor
		want map[string]string
	}{
		"stranger": {newVisitor(t, r.URL), public},
		"proxy":    {newVisitor(t, prefixed.URL+"/behind/a/proxy"), public},
		"mirror":   {newVisitor(t, m.URL), map[string]string{"/": "Last current", agent: "Juggles.", "/ui/log/3": "Rests on"}},
		"operator": {signedIn(t, r), map[string]string{"/": "2 feeds need attention", "/ui/feeds": "answered HTTP 502", "/ui/feeds?state=failing": secret}},
	} {
		pages := c.crawl()
		for path, text := range c.want {
			if !strings.Contains(pages[path], text) {
				t.Errorf("%s: %s lacks %q", name, path, text)
			}
		}
		for path, body := range pages {
			if name != "operator" && strings.Contains(body, secret) || strings.Contains(body, r.Site.Token) {
				t.Errorf("%s: %s shows a secret", name, path)
			}
		}
	}
}

func TestEmptyPagesNameTheNextCommand(t *testing.T) {
	t.Parallel()
	r := nodetest.Start(t)
	pages := signedIn(t, r).crawl()
	for path, command := range map[string]string{"/": "feeds add", "/ui/agents": "feeds add", "/ui/log": "feeds add", "/ui/feeds": "webhooks add"} {
		if !strings.Contains(pages[path], "registry "+command) {
			t.Errorf("%s does not name %q", path, command)
		}
	}
	v := newVisitor(t, r.URL)
	for _, path := range []string{"/ui/log/0", "/ui/log/-1", "/ui/log/1e99", "/ui/agents/nobody", "/ui/agents/nobody/entries/0", "/ui/forks/nobody", "/ui/nothing"} {
		v.expect(v.send(path, nil), 404, "Not Found")
	}

	down := httptest.NewServer(answering(http.StatusServiceUnavailable))
	defer down.Close()
	config := mirrorConfig(t, down.URL+"/feed")
	config.ID = r.Site.Log.Key().FeedID
	v = newVisitor(t, startMirror(t, config).URL)
	v.expect(v.send("/", nil), 200, "has not yet caught up", "registry status")
	v.expect(v.send("/ui/log", nil), 503, "first copy")
	v.expect(v.send("/ui/sign-in", nil), 404)
}

func TestOnlyTheOperatorsOwnBrowserChangesFeeds(t *testing.T) {
	t.Parallel()
	r := nodetest.Start(t, rarePolls)
	f := agentWith("managed", "a")
	stranger, operator, form := newVisitor(t, r.URL), signedIn(t, r), url.Values{"url": {f.Serve(t)}}
	act := func(action string) string { return "/ui/feeds/" + f.ID() + "/" + action }

	stranger.expect(stranger.send("/ui/sign-in", url.Values{"token": {"a guess"}}), 401, "not the operator's token")
	stranger.expect(stranger.send("/ui/feeds", form), 401, "Sign in first")
	operator.expect(operator.send("/ui/feeds", form, "Sec-Fetch-Site", "same-site"), 403, "another site")
	operator.expect(operator.send("/ui/feeds", form, "Origin", "https://elsewhere.example"), 403)
	operator.expect(operator.send("/v1/feeds", nil), 401) // other origins may read the API, so it takes no cookie
	stranger.expect(stranger.send("/ui/v1/feeds", nil), 401)
	if got := operator.send("/ui/v1/feeds", nil); got.StatusCode != 200 || got.Header.Get("Access-Control-Allow-Origin") != "" {
		t.Errorf("the operator's list gives %d, with the headers %v", got.StatusCode, got.Header)
	}
	operator.expect(operator.send("/ui/feeds", url.Values{"url": {"ftp://agent.example"}}), 400, "URL is refused", `value="ftp://agent.example"`)
	operator.expect(operator.send("/ui/feeds", form), 200, "The feed is added")
	r.AwaitTip(f)

	stranger.expect(stranger.send(act("block"), url.Values{}), 401)
	operator.expect(operator.send(act("block"), nil), 200, "erased for good") // a GET only asks
	nodetest.Announce(f, "b", "")
	operator.expect(operator.send(act("poll"), url.Values{}), 200)
	r.AwaitTip(f)
	for _, step := range [][2]string{{"pause", "paused"}, {"resume", "following"}, {"reset", "following"}, {"block", "blocked"}} {
		operator.expect(operator.send(act(step[0]), url.Values{}), 200)
		r.Await(f.ID(), inState(step[1]))
	}
	operator.expect(operator.send(act("poll"), url.Values{}), 409, "not polled")
	stranger.expect(stranger.send("/ui/agents/"+f.ID()+"/entries/0", nil), 410)
	for path, body := range stranger.crawl() {
		if strings.Contains(body, "<bdi>An agent") {
			t.Errorf("%s still names the blocked agent", path)
		}
	}
	operator.expect(operator.send(act("unblock"), url.Values{}), 200, "block is lifted")
	operator.expect(operator.send("/ui/feeds", form), 200)
	operator.expect(operator.send(act("remove"), url.Values{}), 200, "No feed yet")

	site, _ := url.Parse(r.URL)
	cookies := operator.Jar.Cookies(site)
	operator.expect(operator.send("/ui/sign-out", url.Values{}), 200, "Sign in")
	stranger.Jar.SetCookies(site, cookies)
	stranger.expect(stranger.send("/ui/feeds", nil), 401)

	stranger.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	cookie := stranger.send("/ui/sign-in", url.Values{"token": {r.Site.Token}}, "Origin", "https://"+site.Host).Cookies()[0]
	if !cookie.HttpOnly || !cookie.Secure || cookie.SameSite != http.SameSiteStrictMode || strings.Contains(cookie.Value, r.Site.Token) {
		t.Errorf("the cookie is %v", cookie)
	}
}

func TestTheSearchBoxTakesADIDAHashOrASeq(t *testing.T) {
	t.Parallel()
	r := nodetest.Start(t)
	f, leaving := agentWith("found", "a"), agentWith("leaving", "b")
	for _, f := range []*feedtest.Feed{f, leaving} {
		r.Add(f)
		r.AwaitTip(f)
	}
	nodetest.Withdraw(leaving, "b")
	r.AwaitTip(leaving)
	entries, fold := r.Log()
	record, _ := r.Record(f.ID())
	v := newVisitor(t, r.URL)
	for text, link := range map[string]string{
		"1": "log/1", "#2": "log/2", entries[1].Hash: "log/1", strings.ToUpper(entries[2].Hash[7:16]): "log/2", fold[f.ID()].FactsHash: "log/0",
		record.Metadata.Basis.Capabilities["a"].FactsHash: "agents/" + f.ID(), " " + f.ID(): "agents/" + f.ID(), feed.ShortName(leaving.ID()): "agents/" + leaving.ID(),
	} {
		v.expect(v.send("/ui/agents?q="+url.QueryEscape(text), nil), 200, `href="ui/`+link+`"`)
	}
	v.expect(v.send("/ui/agents?q=3", nil), 200, "No listed agent matches")
	v.expect(v.send("/ui/agents?q="+strings.Repeat("a", 5000), nil), 400, "limit of 4096 bytes")
}

func TestTheVerifyPageNamesTheRuleWithinItsLimits(t *testing.T) {
	t.Parallel()
	r := nodetest.Start(t)
	f := agentWith("pasted", "a", "b", "c")
	whole, _ := f.Page(feed.NoSeq, 0).MarshalJSON()
	tail, _ := f.Page(0, 0).MarshalJSON()
	v := signedIn(t, r) // whose rate is not limited
	for _, c := range []struct {
		text, id, prev string
		status         int
		want           string
	}{
		{"\uFEFF" + string(whole) + "\r\n", "", "", 200, "The page verifies"},
		{string(tail), f.ID(), f.Entries()[0].Hash, 200, "entries 1 to 2"},
		{string(tail), "", "", 200, "give the previous hash"},
		{strings.Replace(string(whole), `"a2a"`, `"mcp"`, 1), "", "", 200, "entry_hash_mismatch"},
		{string(whole), r.Site.Log.Key().FeedID, "", 200, "feed_id_mismatch"},
		{markup, "", "", 200, "malformed_json"},
		{string(whole), markup, "", 400, "DID must be"},
		{string(whole), "", markup, 400, "hash must be"},
		{"", "", "", 400, "Paste a page"},
		{strings.Repeat("x", 1<<20+1), "", "", 413, "limit of 1 MiB"},
		{strings.Repeat("{", 1<<20+10<<10), "", "", 413, "limit of 1 MiB"},
	} {
		got := v.send("/ui/verify", url.Values{"text": {c.text}, "id": {c.id}, "prev_hash": {c.prev}})
		v.expect(got, c.status, c.want, "This server does the check", "registry verify")
		v.linksOf(got)
	}
	stranger := newVisitor(t, r.URL)
	for path, field := range map[string]string{"/ui/verify": "text", "/ui/sign-in": "token"} {
		limited := false
		for i := 0; i < 200 && !limited; i++ {
			got := stranger.send(path, url.Values{field: {"{}"}})
			limited = got.StatusCode == http.StatusTooManyRequests && got.Header.Get("Retry-After") != ""
		}
		if !limited {
			t.Errorf("%s took 200 forms in a row", path)
		}
	}
}

func TestAMirrorsPagesLinkToNothingBeforeItsCheckpoint(t *testing.T) {
	t.Parallel()
	r := nodetest.Start(t)
	early := listAgent(r, "early")
	r.Must(r.Call(http.MethodPost, "/v1/rotate-key", nil, nil))
	config := mirrorConfig(t, r.URL+"/feed")
	config.FromCheckpoint = true
	m := startMirror(t, config)
	m.equal(r)
	pages := newVisitor(t, m.URL).crawl()
	if _, linked := pages["/ui/log/0"]; linked || !strings.Contains(pages["/ui/agents/"+early.ID()], "translate") {
		t.Errorf("the crawl reached entry 0, or not the agent from the snapshot: %d pages", len(pages))
	}
	for _, text := range []string{"--from-checkpoint", "in the last 5 minutes"} {
		if !strings.Contains(pages["/"], text) {
			t.Errorf("the overview lacks %q", text)
		}
	}
}
