package nodetest

import (
	"context"

	"verifeed/internal/audit"
)

// Audit fails the test unless the registry's directories, running or stopped, audit clean.
func (r *Registry) Audit() *audit.Report {
	r.t.Helper()
	report := r.AuditReport()
	for _, fault := range report.Faults {
		r.t.Errorf("audit: %v", fault)
	}
	return report
}

// AuditReport returns what an audit finds, faults included.
func (r *Registry) AuditReport() *audit.Report {
	r.t.Helper()
	report, err := audit.Run(context.Background(), audit.Options{Data: r.Config.Data, State: r.Config.State()})
	r.Must(err)
	return report
}
