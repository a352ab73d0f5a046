package node_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"verifeed/cmd/registry/internal/nodetest"
	"verifeed/feed"
	"verifeed/internal/peertest"
	"verifeed/profiles/capability"
)

// A browser is one tab of headless Chromium, at a phone's width.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func startBrowser(t *testing.T) *browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(peertest.Chromium(t)), chromedp.DisableGPU, chromedp.WSURLReadTimeout(nodetest.Patience),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // Chromium's sandbox refuses root
	)
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	if err := chromedp.Do(ctx, chromedp.EmulateViewport(360, 740)); err != nil {
		t.Fatal(err)
	}
	return &browser{t, ctx}
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, nodetest.Patience)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

// leave runs steps that lead to another page, and waits for it to load.
func (b *browser) leave(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	b.do(chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		_, err := chromedp.RunResponse(ctx, steps...)
		return err
	}))
}

// value returns a script's result, or "" while there is no page to ask.
func (b *browser) value(script string) string {
	result, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string](script, chromedp.EvalAwaitPromise))
	return result
}

// see waits for an element to show a text, and checks that an agent's markup has neither run nor broken the layout.
func (b *browser) see(selector, text string) {
	b.t.Helper()
	if !nodetest.Eventually(func() bool {
		return strings.Contains(b.value(fmt.Sprintf("document.querySelector(%q).innerText", selector)), text)
	}) {
		b.t.Fatalf("%s does not show %q; the page shows:\n%s", selector, text, b.value("document.body.innerText"))
	}
	const faults = `[window.injected, document.querySelector("[data-injected]"), document.documentElement.scrollWidth > innerWidth].map(Boolean).join()`
	if got := b.value(faults); got != "false,false,false" {
		b.t.Errorf("%s: a script ran, an element was made, the page is too wide: %s", b.value("location.href"), got)
	}
}

// press clicks from inside the page, where a live region cannot be replaced between finding and clicking.
func press(selector string) chromedp.Action[chromedp.Void] {
	return chromedp.Evaluate[chromedp.Void](fmt.Sprintf("document.querySelector(%q).click()", selector))
}

// enter pastes a text into a field, and presses Enter.
func enter(selector, text string) chromedp.Action[chromedp.Void] {
	return chromedp.Steps(chromedp.SetValue(chromedp.CSS(selector), text), chromedp.SendKeys(chromedp.CSS(selector), kb.Enter))
}

func scripts(enabled bool) chromedp.Action[chromedp.Void] {
	return chromedp.Func(func(ctx context.Context, t *chromedp.Target) error {
		_, err := cdp.Call(ctx, t, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: !enabled})
		return err
	})
}

func TestInABrowser(t *testing.T) {
	t.Parallel()
	tab, r := startBrowser(t), nodetest.Start(t)
	tricky := markupAgent()
	listAgent(r, "bystander")
	feedURL := tricky.Serve(t)

	for _, step := range []struct {
		name string
		run  func(b *browser)
	}{
		{"signing in by keyboard, with no script", func(b *browser) {
			b.do(scripts(false), chromedp.Navigate(r.URL+"/ui/feeds"))
			b.leave(enter("#token", "a guess"))
			b.see("#refusal", "not the operator's token")
			b.leave(enter("#token", r.Site.Token))
			b.see("#sign-out", "Sign out")
			if got := b.value(`"cookies: " + document.cookie`); got != "cookies: " {
				b.t.Errorf("a script can read the %s", got)
			}
		}},
		{"adding a feed", func(b *browser) {
			b.leave(press(`nav a[href="ui/feeds"]`))
			b.leave(enter("[name=url]", feedURL))
			b.see("#done", "The feed is added")
			r.AwaitTip(tricky)
			b.do(chromedp.Reload())
			b.see("#feeds", `Trickster \u2069\u202e\u001b[2J`+markup[:20])
		}},
		{"searching", func(b *browser) {
			b.do(scripts(true))
			if !nodetest.Eventually(func() bool { return summaryOf(r).Backlog["search"] == 0 }) {
				b.t.Fatal("search does not catch up")
			}
			b.do(chromedp.Navigate(r.URL))
			b.leave(enter("[name=q]", "who can juggle?"))
			b.see("#results h2", "1 agent")
			b.see(".matches", "Juggles. "+markup)
			b.leave(press(".matches a"))
			if got := b.value(`[...new URLSearchParams(location.search).values()].join()`); got != markup+",who can juggle?" {
				b.t.Errorf("the URL keeps %q", got)
			}
			b.leave(press("#results h3 a"))
			b.see("#capabilities", "Juggles. "+markup)
			b.leave(press(`#capabilities a[href$="/entries/0"]`))
			b.see("pre", tricky.Entries()[0].Hash)
			b.leave(press(`form[action="ui/verify"] button`))
			b.see("#verdict", "The entry verifies")
		}},
		{"the live update", func(b *browser) {
			b.do(chromedp.Navigate(r.URL))
			b.value(`window.stayed = "yes"`)
			tricky.Append(capability.Withdraw("gone "+markup, markup))
			b.see("#latest li .minus", "gone "+markup)
			forkOf(r, tricky)
			b.see("#attention", "signed two histories")
			if b.value("window.stayed") != "yes" {
				b.t.Error("the page was loaded again")
			}
		}},
		{"the fork page", func(b *browser) {
			b.leave(press(`#attention a[href^="ui/forks/"]`))
			b.see("#sides mark", tricky.Tip().Hash)
			evidence := b.value(`fetch(document.getElementById("download").href).then((answer) => answer.text())`)
			if verdict := feed.Check([]byte(evidence), feed.Expected{FeedID: tricky.ID()}); !verdict.OK || verdict.Kind != feed.KindEvidence {
				b.t.Errorf("the download gets the verdict %+v", verdict)
			}
			b.leave(press(`form[action="ui/verify"] button`))
			b.see("#verdict", "fork is proven")
		}},
		{"signing out, and in by a link", func(b *browser) {
			b.leave(press("#sign-out"))
			b.see(".tools", "Sign in")
			b.value(fmt.Sprintf("location.href = %q", r.URL+"/ui/sign-in#token="+r.Site.Token))
			b.see(".tools", "Sign out")
		}},
	} {
		if !t.Run(step.name, func(t *testing.T) { step.run(&browser{t, tab.ctx}) }) {
			return
		}
	}
}
