package logtest

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"verifeed/internal/peertest"
	"verifeed/profiles/capability"
)

// Corpus returns the corpus's A2A agents and MCP servers. Without it the test is skipped.
func Corpus(t testing.TB) (agents []Agent) {
	t.Helper()
	for _, file := range []string{"a2a-cards.jsonl", "mcp-tools.jsonl"} {
		data, err := os.ReadFile(filepath.Join(peertest.Corpus(t), file)) //nolint:gosec // The corpus is the developer's.
		check(t, err)
		for line := range bytes.Lines(data) {
			var read struct {
				Name   string             `json:"name"`
				Skills []capability.Skill `json:"skills"`
				Server string             `json:"server"`
				Tools  []capability.Skill `json:"tools"`
			}
			check(t, json.Unmarshal(line, &read))
			for _, tool := range read.Tools {
				read.Skills = append(read.Skills, capability.Skill{ID: tool.Name, Description: tool.Description})
			}
			a := Described(read.Name+read.Server, read.Skills...)
			if read.Server == "" {
				a.Interface, a.Document = "a2a", jsontext.Value(line)
			}
			if len(a.Skills) > 0 {
				agents = append(agents, a)
			}
		}
	}
	return agents
}

// PutFleet appends n agents of one to five capabilities, whose text is drawn
// from the corpus. Each also has words of its own, as real agents do.
func (w *Writer) PutFleet(n int) {
	w.t.Helper()
	var skills []capability.Skill
	for _, a := range Corpus(w.t) {
		skills = append(skills, a.Record(w.t).Skills...)
	}
	random := rand.New(rand.NewPCG(1, 2)) //nolint:gosec // A fleet is the same in every run.
	draw := func() capability.Skill { return skills[random.IntN(len(skills))] }
	var agents []Agent
	for i := range n {
		own := make([]capability.Skill, 1+i%5)
		for j := range own {
			own[j] = draw()
			own[j].Description += fmt.Sprintf(" Model x%x.", random.Uint32())
		}
		a := Described(FleetName(i), own...)
		a.Document.(map[string]any)["description"] = draw().Description
		a.Endpoint = fmt.Sprintf("https://%s.example/mcp", a.Name)
		if agents = append(agents, a); len(agents) == 1000 || i == n-1 {
			w.Put(agents...)
			agents = nil
		}
	}
}

// FleetName returns the name of a fleet's agent.
func FleetName(i int) string { return fmt.Sprintf("unit%d", i) }
