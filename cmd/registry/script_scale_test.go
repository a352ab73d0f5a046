package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	natsd "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/rogpeppe/go-internal/testscript"

	"verifeed/cmd/registry/internal/nodetest"
	"verifeed/feed"
	"verifeed/feed/feedhttp"
	"verifeed/feed/feedtest"
	"verifeed/web/api"
)

var fleetSize = flag.Int("agents", 200, "how many agents the scripts of TestScale have")

// TestScale runs the scripts about many machines. They have these commands too:
//
//	cluster NAME ...
//		Write NAME.conf for each node of a NATS cluster with the documented
//		account, and set $NAME to its address.
//	fleet start
//		Serve $AGENTS agents, and list their feeds in feeds.txt. Once half have
//		been asked for, answers are held.
//	fleet await
//		Wait until an answer is held.
//	fleet release
//		Let held answers go.
//	fleet announce CAPABILITY
//		Have every agent announce another capability.
//	same URL ...
//		Wait until these registries serve the same verified log, and the same agents with their records.
//	listen URL SUBJECT FILE
//		Append each NATS message of a subject to a file, as a line.
//	forbidden URL publish|subscribe SUBJECT
//		Expect NATS to refuse that.
func TestScale(t *testing.T) {
	params := scriptParams("testdata/scale")
	setup, commands := params.Setup, map[string]func(*testscript.TestScript, bool, []string){
		"cluster":   scriptCommand(1, scriptCluster),
		"fleet":     scriptCommand(1, scriptFleet),
		"same":      scriptCommand(2, scriptSame),
		"listen":    scriptCommand(3, scriptListen),
		"forbidden": scriptCommand(3, scriptForbidden),
	}
	maps.Copy(commands, params.Cmds)
	params.Cmds, params.Setup = commands, func(env *testscript.Env) error {
		env.Values[fleetKey{}] = &scriptedFleet{released: make(chan struct{})}
		env.Setenv("AGENTS", strconv.Itoa(*fleetSize))
		account, err := os.ReadFile("../../docs/examples/nats/account.conf")
		return errors.Join(err, os.WriteFile(filepath.Join(env.WorkDir, "account.conf"), account, 0o600), setup(env))
	}
	testscript.Run(t, params)
}

// natsServer is `nats-server FILE`, from the module that the registry embeds.
func natsServer() {
	options, err := natsd.ProcessConfigFile(os.Args[1])
	if err != nil {
		natsd.PrintAndDie(err.Error())
	}
	s, err := natsd.NewServer(options)
	if err != nil {
		natsd.PrintAndDie(err.Error())
	}
	s.ConfigureLogger()
	s.Start()
	s.WaitForShutdown()
}

// freeAddress is below the ports that the system hands out, so that no other test is given it meanwhile.
func freeAddress() string {
	for {
		address := fmt.Sprint("127.0.0.1:", 10000+rand.N(20000))
		if listener, err := net.Listen("tcp", address); err == nil && listener.Close() == nil {
			return address
		}
	}
}

func scriptCluster(ts *testscript.TestScript, names []string) {
	routes := make([]string, len(names))
	for i := range routes {
		routes[i] = freeAddress()
	}
	for i, name := range names {
		ts.Setenv(name, freeAddress())
		config := fmt.Sprintf("server_name: %s\nlisten: %q\njetstream { store_dir: %q }\ninclude account.conf\n"+
			"cluster { name: test, listen: %q, routes: [\"nats://%s\"] }\n",
			name, ts.Getenv(name), ts.MkAbs(name), routes[i], strings.Join(routes, `", "nats://`))
		ts.Check(os.WriteFile(ts.MkAbs(name+".conf"), []byte(config), 0o600))
	}
}

type fleetKey struct{}

type scriptedFleet struct {
	feeds    []*feedtest.Feed
	asked    atomic.Int64
	released chan struct{}
}

func scriptFleet(ts *testscript.TestScript, args []string) {
	fleet := ts.Value(fleetKey{}).(*scriptedFleet)
	switch args[0] {
	case "start":
		for i := range *fleetSize {
			fleet.feeds = append(fleet.feeds, feedtest.New(fmt.Sprint("agent ", i)))
		}
		serveInScript(ts, "FLEET", fleet)
		var list []byte
		for i, f := range fleet.feeds {
			nodetest.Announce(f, "translate", fmt.Sprint("Translates as agent ", i))
			list = fmt.Appendf(list, "%s/%d/feed %s\n", ts.Getenv("FLEET"), i, f.ID())
		}
		ts.Check(os.WriteFile(ts.MkAbs("feeds.txt"), list, 0o600))
	case "await":
		if !scriptWait(func() bool { return fleet.asked.Load() > int64(*fleetSize/2) }) {
			ts.Fatalf("only %d feeds were asked for", fleet.asked.Load())
		}
	case "release":
		close(fleet.released)
	case "announce":
		for _, f := range fleet.feeds {
			nodetest.Announce(f, args[1], "Does more")
		}
	default:
		ts.Fatalf("wrong usage: see TestScale")
	}
}

func (f *scriptedFleet) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	number, rest, _ := strings.Cut(r.URL.Path[1:], "/")
	if rest == "feed" && f.asked.Add(1) > int64(len(f.feeds)/2) {
		select {
		case <-f.released:
		case <-r.Context().Done():
		}
	}
	i, _ := strconv.Atoi(number)
	f.feeds[i].ServeHTTP(w, r)
}

func scriptSame(ts *testscript.TestScript, urls []string) {
	var views []string
	if !scriptWait(func() bool {
		views = nil
		for _, url := range urls {
			views = append(views, publicView(ts, url))
		}
		return len(slices.Compact(slices.Clone(views))) == 1
	}) {
		ts.Fatalf("they differ: %q", views)
	}
}

// publicView sums up a registry's log and directory.
func publicView(ts *testscript.TestScript, url string) string {
	var last feed.Position
	ts.Check(feedhttp.Follower{URL: url + "/feed", Once: true}.Follow(context.Background(), feedhttp.Place{},
		func(run feedhttp.Run) error { last = run.Place.At; return nil }))
	sum := sha256.New()
	for next := "0"; next != ""; {
		var page api.Agents
		ts.Check(feedhttp.Client{}.Call(context.Background(), http.MethodGet, url+"/v1/agents?limit=1000&cursor="+next, nil, &page))
		for _, item := range page.Items {
			fmt.Fprintln(sum, item.AgentID, item.Seq, item.FactsHash, item.Endpoint, string(item.Record))
		}
		next = page.Next
	}
	return fmt.Sprintf("log to %v, directory %x", last, sum.Sum(nil))
}

func scriptNATS(ts *testscript.TestScript, url string) *nats.Conn {
	conn, err := nats.Connect(url, nats.Timeout(scriptPatience), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	ts.Check(err)
	ts.Defer(conn.Close)
	return conn
}

func scriptListen(ts *testscript.TestScript, args []string) {
	conn, file := scriptNATS(ts, args[0]), openScriptLog(ts, args[2])
	_, err := conn.Subscribe(args[1], func(m *nats.Msg) { fmt.Fprintf(file, "%s\n", m.Data) })
	ts.Check(errors.Join(err, conn.FlushTimeout(scriptPatience), conn.LastError()))
}

func scriptForbidden(ts *testscript.TestScript, args []string) {
	conn := scriptNATS(ts, args[0])
	if args[1] == "publish" {
		ts.Check(conn.Publish(args[2], nil))
	} else {
		_, err := conn.SubscribeSync(args[2])
		ts.Check(err)
	}
	if ts.Check(conn.FlushTimeout(scriptPatience)); !errors.Is(conn.LastError(), nats.ErrPermissionViolation) {
		ts.Fatalf("NATS allowed it: %v", conn.LastError())
	}
}
