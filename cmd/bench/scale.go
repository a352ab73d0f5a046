package main

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"verifeed/feed"
)

// A site is the processes around a signer that does no fetching itself.
type site struct {
	*bench
	signer  *process
	nats    string
	address string
	others  map[string][]*process // by their part
}

func freeAddress() string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	return listener.Addr().String()
}

// onCluster runs f with three NATS nodes and a new signer.
func (b *bench) onCluster(f func(*site)) {
	server := filepath.Join(b.dir, "nats-server")
	output(exec.Command("go", "build", "-o", server, "github.com/nats-io/nats-server/v2"))
	dir := must(os.MkdirTemp(b.dir, "site"))
	defer os.RemoveAll(dir)
	s := &site{bench: b, signer: &process{data: filepath.Join(dir, "data")}, address: freeAddress(), others: map[string][]*process{}}
	defer func() {
		for _, part := range s.others {
			for _, p := range part {
				_ = p.cmd.Process.Kill() // it may have exited
				_ = p.cmd.Wait()
			}
		}
	}()
	routes := []string{"nats://" + freeAddress(), "nats://" + freeAddress(), "nats://" + freeAddress()}
	for i, route := range routes {
		address, name := freeAddress(), fmt.Sprint("n", i)
		host, port, _ := net.SplitHostPort(address)
		s.spawn("NATS", server, "-js", "-sd", filepath.Join(dir, name), "-n", name, "-a", host, "-p", port,
			"-cluster_name", "bench", "-cluster", route, "-routes", strings.Join(routes, ","))
		s.nats = "nats://" + address
		waitUntil("NATS listens", func() bool {
			conn, err := net.Dial("tcp", address)
			return err == nil && conn.Close() == nil
		})
	}
	defer s.signer.stop()
	s.restart("1h")
	f(s)
}

func waitUntil(what string, met func() bool) {
	for start := time.Now(); !met(); time.Sleep(100 * time.Millisecond) {
		if time.Since(start) > 10*time.Minute {
			failf("waited in vain until %s", what)
		}
	}
}

func (s *site) spawn(part, program string, args ...string) *process {
	p := &process{cmd: exec.Command(program, args...)}
	check(p.cmd.Start())
	s.others[part] = append(s.others[part], p)
	return p
}

// restart raises the limit on one host, at which all the feeds are.
func (s *site) restart(pollInterval string) {
	s.start(s.signer, "--listen", s.address, "--nats", s.nats, "--slots", "0", "--host-jobs", "128", "--poll-interval", pollInterval)
}

func (s *site) addWorker(slots string) {
	s.spawn("worker", s.Binary, "worker", "--nats", s.nats, "--slots", slots)
}

// workers compares three workers with one, where slots and not cores are the limit.
func (b *bench) workers() {
	p := publish(shape{feeds: b.sized(1200)})
	defer p.Close()
	p.delay = 50 * time.Millisecond
	rate := func(workers int) (agents float64) {
		b.onCluster(func(s *site) {
			for range workers {
				s.addWorker("32")
			}
			agents = float64(len(p.agents)) / s.signer.take(p).Seconds()
			s.signer.checkDirectory(p)
		})
		b.figures.add(fmt.Sprintf("%d of 32 slots, feeds that answer after 50 ms", workers), agents, "agents/s")
		return agents
	}
	for range b.Runs {
		b.figures.add("three workers", rate(3)/rate(1), "times one")
	}
}

// cpuTimes returns the microseconds that each part has had.
func (s *site) cpuTimes() map[string]float64 {
	times := map[string]float64{"signer": s.signer.cpuTime() * 1e6}
	for part, all := range s.others {
		for _, p := range all {
			times[part] += p.cpuTime() * 1e6
		}
	}
	return times
}

func resident(p *process) float64 {
	return float64(must(must(procfs.NewProc(p.cmd.Process.Pid)).NewStatus()).VmRSS)
}

// costs finds what an agent, a poll and a change cost each part.
func (b *bench) costs() {
	// Each agent announces three capabilities, and later withdraws one.
	p := publish(shape{b.sized(10000), 4, 3})
	defer p.Close()
	agents, whole := float64(len(p.agents)), make([]*feed.Head, len(p.agents))
	for i, a := range p.agents {
		third := must(feed.ParseEntry(a.entries[a.ends[1] : a.ends[2]-1]))
		whole[i], a.head = a.head, a.signer.Head(third.Position(), issuedAt)
	}
	p.events -= len(p.agents)
	b.onCluster(func(s *site) {
		s.addWorker("4096")
		address, data := freeAddress(), s.signer.data+"-mirror"
		mirror := s.spawn("mirror", b.Binary, "mirror", s.signer.url+"/feed", "--data", data, "--listen", address)
		mirror.url, mirror.data = "http://"+address, data
		waitUntil("the mirror is ready", func() bool {
			resp, err := http.Get(mirror.url + "/readyz")
			return err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK
		})
		// measure returns what each part spent on some work, up to when all is mirrored and searchable, and the polls made.
		measure := func(work func()) (spent map[string]float64, polls float64) {
			before, polled := s.cpuTimes(), p.polls.Load()
			work()
			waitUntil("the mirror has caught up", func() bool {
				ours, want := s.signer.summary()
				theirs, got := mirror.summary()
				return got == want && ours.Backlog["search"]+theirs.Backlog["search"]+theirs.Backlog["records"] == 0
			})
			spent = s.cpuTimes()
			for part := range spent {
				spent[part] -= before[part]
			}
			return spent, float64(p.polls.Load() - polled)
		}
		disk := func() float64 { s.signer.stop(); return s.signer.diskUsed() }

		idle := resident(s.signer)
		joining, _ := measure(func() { s.signer.take(p) })
		size := disk()
		b.figures.add("a new agent: signer's disk", size/agents, "bytes")
		b.figures.add("a new agent: mirror's disk", float64(must(os.Stat(filepath.Join(data, "registry.db"))).Size())/agents, "bytes")
		s.restart("1h")
		measure(func() {})
		b.figures.add("an agent: signer's memory after a start", (resident(s.signer)-idle)/agents, "bytes")
		b.figures.add("an agent: signer's start", s.signer.cpuTime()*1e6/agents, "µs of CPU")

		round := func() {
			goal := p.polls.Load() + int64(agents)
			waitUntil("every feed has been polled", func() bool { return p.polls.Load() >= goal })
		}
		// The first round after a start is not yet in groups.
		s.restart("10s")
		measure(round)
		quiet, polls := measure(func() { round(); round() })
		size = disk()
		s.restart("10s")
		measure(func() { round(); round() })
		changing, pollsMeanwhile := measure(func() {
			p.changing.Lock()
			for i, a := range p.agents {
				a.head = whole[i]
			}
			p.changing.Unlock()
			waitUntil("every change is committed", func() bool {
				time.Sleep(time.Second) // a status costs the signer too
				status, _ := s.signer.summary()
				return status.EntriesVerified == int64(p.events+len(p.agents))
			})
		})
		s.signer.checkDirectory(p)
		b.figures.add("a change: signer's disk", (disk()-size)/agents, "bytes")
		for _, part := range []string{"signer", "worker", "NATS", "mirror"} {
			poll := quiet[part] / polls
			if part == "mirror" {
				poll = 0
			}
			b.figures.add("a new agent: "+part, joining[part]/agents, "µs of CPU")
			b.figures.add("a quiet poll: "+part, poll, "µs of CPU")
			b.figures.add("a change, beyond its poll: "+part, (changing[part]-poll*pollsMeanwhile)/agents, "µs of CPU")
		}
	})
}
