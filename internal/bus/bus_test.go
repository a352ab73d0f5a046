package bus

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nkeys"

	"verifeed/feed"
	"verifeed/internal/changelog/logtest"
)

const patience = 90 * time.Second

var quiet = slog.New(slog.DiscardHandler)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func await(t *testing.T, what string, met func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !met(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("waited in vain until " + what)
		}
	}
}

func startNATS(t *testing.T, options server.Options) *server.Server {
	if options.Port == 0 {
		options.Port = server.RANDOM_PORT
	}
	options.Host, options.NoSigs, options.NoLog, options.StoreDir = "127.0.0.1", true, true, t.TempDir()
	s := must(server.NewServer(&options))
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	await(t, "NATS listens", func() bool { return s.ReadyForConnections(time.Second) })
	return s
}

func dial(t *testing.T, s *server.Server) *Bus {
	b := must(Dial(Cluster{URL: s.ClientURL()}, 0, quiet))
	t.Cleanup(b.Close)
	return b
}

// open returns a signer's bus and a worker's, on a new server.
func open(t *testing.T) (s *server.Server, signer, worker *Bus) {
	s = startNATS(t, server.Options{JetStream: true})
	signer, worker = dial(t, s), dial(t, s)
	check(t, signer.Declare(t.Context(), logtest.ID("registry")))
	check(t, worker.Join(t.Context(), ""))
	return s, signer, worker
}

// start runs a part until the test ends or stop is called.
func start(t *testing.T, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- run(ctx) }()
	stop = sync.OnceFunc(func() {
		if cancel(); <-ended != nil {
			t.Error("a part of the bus failed")
		}
	})
	t.Cleanup(stop)
	return stop
}

// count runs a bus's jobs and, if hold is set, lets none end.
func count(t *testing.T, b *Bus, hold bool) (started *atomic.Int64, stop func()) {
	started = new(atomic.Int64)
	return started, start(t, func(ctx context.Context) error {
		return b.Jobs(ctx, func(*Job) {
			if started.Add(1); hold {
				<-ctx.Done()
			}
		})
	})
}

func countRuns(t *testing.T, b *Bus) *atomic.Int64 {
	applied := new(atomic.Int64)
	start(t, func(ctx context.Context) error {
		return b.Runs(ctx, func(runs []*Run) error { applied.Add(int64(len(runs))); return nil })
	})
	return applied
}

func TestAWorkerTakesOnlyWhatItHasRoomForAndHandsItOn(t *testing.T) {
	t.Parallel()
	for _, goes := range []string{"stopped", "killed"} {
		t.Run(goes, func(t *testing.T) {
			t.Parallel()
			_, signer, worker := open(t)
			worker.Slots = 2*MinSlots + 3
			check(t, signer.SendJobs(t.Context(), make([]Job, 10*MinSlots)))
			held, stop := count(t, worker, true)
			await(t, "the worker is full", func() bool { return held.Load() == 2*MinSlots })
			done, _ := count(t, signer, false)
			await(t, "the other has done the rest", func() bool { return done.Load() >= 8*MinSlots })
			if held.Load() != 2*MinSlots {
				t.Fatalf("the worker took %d jobs", held.Load())
			}
			if goes == "killed" {
				worker.Close()
			}
			stop()
			await(t, "its jobs are handed on", func() bool { return done.Load() >= 10*MinSlots })
		})
	}
}

func TestUnreadableMessagesAreDropped(t *testing.T) {
	t.Parallel()
	_, signer, worker := open(t)
	hollow := must(cbor.Marshal(Run{FeedID: "a", Conflict: &Conflict{Objects: []feed.Signed{{}}}}))
	for _, junk := range [][]byte{nil, []byte("text"), {0xf6}, {0x81, 0x01}, hollow} {
		check(t, errors.Join(worker.send(t.Context(), runsQueue, junk), signer.send(t.Context(), jobsQueue, junk)))
	}
	check(t, errors.Join(worker.SendRun(t.Context(), &Run{FeedID: "a"}), signer.SendJobs(t.Context(), make([]Job, 1))))
	applied := countRuns(t, signer)
	done, _ := count(t, worker, false)
	await(t, "the good ones alone are taken", func() bool {
		jobs, runs, err := signer.Backlog(t.Context())
		return err == nil && jobs+runs == 0 && applied.Load() == 1 && done.Load() == 1
	})
}

func TestStreamsComeBackWhenNATSLosesThem(t *testing.T) {
	t.Parallel()
	s, signer, worker := open(t)
	var losses atomic.Int64
	start(t, func(ctx context.Context) error { return signer.Keep(ctx, func() { losses.Add(1) }) })
	applied := countRuns(t, signer)
	done, _ := count(t, worker, false)
	for i, lose := range []func(){
		func() {},
		func() {
			port := s.Addr().(*net.TCPAddr).Port
			s.Shutdown()
			await(t, "the signer is not ready", func() bool { return signer.Err() != nil })
			startNATS(t, server.Options{JetStream: true, Port: port})
		},
		func() { check(t, signer.js.DeleteStream(t.Context(), signer.stream(runsQueue))) },
		func() { check(t, signer.js.DeleteConsumer(t.Context(), signer.stream(jobsQueue), jobsQueue)) },
	} {
		before := losses.Load()
		lose()
		await(t, "the loss is reported", func() bool { return i == 0 || losses.Load() > before && signer.Err() == nil })
		check(t, errors.Join(worker.SendRun(t.Context(), &Run{FeedID: "a"}), signer.SendJobs(t.Context(), make([]Job, 1))))
		await(t, "messages flow", func() bool { return applied.Load() > int64(i) && done.Load() > int64(i) })
	}
}

func TestAWorkerMustChooseAmongRegistries(t *testing.T) {
	t.Parallel()
	s, first, worker := open(t)
	second := dial(t, s)
	check(t, second.Declare(t.Context(), logtest.ID("second")))
	if err := worker.Join(t.Context(), ""); err == nil || !strings.Contains(err.Error(), first.Name) || !strings.Contains(err.Error(), second.Name) {
		t.Errorf("joining gives %v", err)
	}
	if check(t, worker.Join(t.Context(), logtest.ID("second"))); worker.Name != second.Name {
		t.Errorf("it joined %s", worker.Name)
	}
}

func TestPagesOnTheSubjectVerify(t *testing.T) {
	t.Parallel()
	_, signer, subscriber := open(t)
	pages := must(subscriber.conn.SubscribeSync(signer.LogSubject()))
	check(t, subscriber.conn.Flush())
	log := logtest.New(t)
	start(t, func(ctx context.Context) error { return signer.PublishLog(ctx, log.Log, feed.NoSeq) })
	for cursor, puts := (feed.Cursor{FeedID: log.Log.Key().FeedID}), 0; cursor.At.Since() < 2; {
		cursor = must(cursor.Verify(must(feed.ParsePage(must(pages.NextMsg(patience)).Data))))
		if puts < 3 {
			log.Put(logtest.Described(strings.Repeat("a", puts+1)))
			puts++
		}
	}
}

func TestDialWithCredentialsAndMutualTLS(t *testing.T) {
	t.Parallel()
	save := func(data []byte) string {
		path := filepath.Join(t.TempDir(), "file")
		check(t, os.WriteFile(path, data, 0o600))
		return path
	}
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	cert := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, template, template, public, private))})
	key := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(private))})
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(cert)

	operator, account, user := must(nkeys.CreateOperator()), must(nkeys.CreateAccount()), must(nkeys.CreateUser())
	accounts := new(server.MemAccResolver)
	check(t, accounts.Store(must(account.PublicKey()), must(jwt.NewAccountClaims(must(account.PublicKey())).Encode(operator))))
	creds := must(jwt.FormatUserConfig(must(jwt.NewUserClaims(must(user.PublicKey())).Encode(account)), must(user.Seed())))
	s := startNATS(t, server.Options{
		TrustedKeys: []string{must(operator.PublicKey())}, AccountResolver: accounts, TLSVerify: true, TLSTimeout: 60, AuthTimeout: 60,
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{must(tls.X509KeyPair(cert, key))}, ClientCAs: roots, ClientAuth: tls.RequireAndVerifyClientCert},
	})

	whole := Cluster{URL: s.ClientURL(), Creds: save(creds), CA: save(cert), Cert: save(cert), Key: save(key)}
	must(Dial(whole, 0, quiet)).Close()
	noCreds, noCA, noCert := whole, whole, whole
	noCreds.Creds, noCA.CA, noCert.Cert = "", "", ""
	for _, c := range []Cluster{noCreds, noCA, noCert} {
		if _, err := Dial(c, 0, quiet); err == nil {
			t.Errorf("connected with only %+v", c)
		}
	}
}

func TestABadURLIsRefusedWithoutItsPassword(t *testing.T) {
	for _, url := range []string{"nats://user:se%cret@host", "user:secret@host:4222", "nats://a,http://user:secret@b"} {
		if err := (Cluster{URL: url}).Check(); err == nil || strings.Contains(err.Error(), "cret") {
			t.Errorf("%s gives %v", url, err)
		}
	}
}

func TestRunsDoNotPileUpWhileTheWriterIsStuck(t *testing.T) {
	t.Parallel()
	_, signer, worker := open(t)
	consumer := must(signer.declareQueue(t.Context(), runsQueue, 0, 10*time.Millisecond))
	check(t, worker.SendRun(t.Context(), &Run{FeedID: "stuck"}))
	freed := make(chan struct{})
	var batches, repeats atomic.Int64
	start(t, func(ctx context.Context) error {
		return signer.Runs(ctx, func(runs []*Run) error {
			if batches.Add(1) == 2 {
				repeats.Store(int64(len(runs)))
			}
			<-freed
			return nil
		})
	})
	await(t, "the run has been delivered many times", func() bool { return must(consumer.Info(t.Context())).Delivered.Consumer > 50 })
	close(freed)
	check(t, worker.SendRun(t.Context(), &Run{FeedID: "next"}))
	if await(t, "the writer goes on", func() bool { return repeats.Load() > 0 }); repeats.Load() > 25 {
		t.Errorf("%d copies were waiting in memory", repeats.Load())
	}
}

func TestTheEndsOfJobsShareMessagesAndAllArrive(t *testing.T) {
	t.Parallel()
	_, signer, worker := open(t)
	const jobs = 200
	var senders sync.WaitGroup
	worker.packer.sending.Lock() // as while a parcel is on its way
	for i := range uint64(jobs) {
		senders.Go(func() {
			run := &Run{FeedID: "a", Ticket: i + 1, Outcome: new(Outcome), Documents: []Document{{Body: make([]byte, 1000)}}}
			if err := worker.SendRun(t.Context(), run); err != nil {
				t.Error(err)
			}
		})
	}
	await(t, "a parcel fills", func() bool {
		worker.packer.mu.Lock()
		defer worker.packer.mu.Unlock()
		return worker.packer.open != nil && worker.packer.open.size > 5000
	})
	worker.packer.sending.Unlock()
	senders.Wait()
	// The stream has counted a message by the time that it is acknowledged. Its consumer may not have.
	stream, err := signer.js.Stream(t.Context(), signer.stream(runsQueue))
	if err != nil {
		t.Fatal(err)
	}
	if messages := stream.CachedInfo().State.Msgs; messages < 3 || messages >= jobs {
		t.Errorf("%d runs made %d messages", jobs, messages)
	}
	var arrived atomic.Uint64
	signer.Arrived = func(ticket uint64) { arrived.Add(ticket) }
	applied := countRuns(t, signer)
	await(t, "each is applied once", func() bool { return applied.Load() == jobs && arrived.Load() == jobs*(jobs+1)/2 })
}

func TestRunsGatherUnlessACallerWaits(t *testing.T) {
	for _, c := range []struct {
		name  string
		run   Run
		apart time.Duration
		want  int
	}{
		{"polls that keep coming", Run{Ticket: 1, Outcome: new(Outcome)}, 3 * time.Millisecond, 34},
		{"polls with lulls", Run{Ticket: 1, Outcome: new(Outcome)}, 2 * lull, 1},
		{"pushes", Run{Ticket: 1}, time.Millisecond, 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			a, arrivals := arrival{Msg: emptyMessage{}, runs: []*Run{&c.run}}, make(chan arrival, 100)
			var sender sync.WaitGroup
			defer sender.Wait()
			sender.Go(func() {
				for range cap(arrivals) {
					time.Sleep(c.apart)
					arrivals <- a
				}
			})
			if _, runs := gather(a, arrivals); len(runs) != c.want {
				t.Errorf("%s: %d share a transaction, want %d", c.name, len(runs), c.want)
			}
		})
	}
}

type emptyMessage struct{ jetstream.Msg }

func (emptyMessage) Data() []byte { return nil }
