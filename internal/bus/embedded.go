package bus

import (
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// Embed runs a NATS server inside this process, with no port, and connects
// to it. JetStream insists on a directory,
// though nothing is stored there.
func Embed(dir string, logger *slog.Logger) (*Bus, error) {
	s, err := server.NewServer(&server.Options{
		DontListen: true, NoSigs: true, NoLog: true,
		JetStream: true, StoreDir: dir, JetStreamMaxMemory: 4 * streamSize, JetStreamMaxStore: 1,
	})
	if err != nil {
		return nil, fmt.Errorf("starting the embedded NATS server: %w", err)
	}
	stop := func() { s.Shutdown(); s.WaitForShutdown() }
	if s.Start(); !s.JetStreamEnabled() || !s.ReadyForConnections(time.Minute) {
		stop()
		return nil, errors.New("the embedded NATS server did not start; check that the data directory can be written")
	}
	b, err := connect("", logger, nats.InProcessServer(s), nats.Timeout(time.Minute))
	if err != nil {
		stop()
		return nil, fmt.Errorf("connecting to the embedded NATS server: %w", err)
	}
	b.stop = stop
	return b, nil
}
