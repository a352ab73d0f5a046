package capability_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/go-cmp/cmp"

	"verifeed/feed"
	"verifeed/profiles/capability"
)

func read(document string) *capability.Facts {
	return capability.ReadFacts(must(feed.Canonical([]byte(document))))
}

func TestEveryFormatIsRead(t *testing.T) {
	for document, want := range map[string]capability.Facts{
		`{"agent_name":"n","label":"L","description":"d","version":"1","provider":{"name":"P","url":"https://p.example"},
		  "endpoints":{"static":["ftp://a.example","https://a.example"]},"documentationUrl":"https://d.example",
		  "capabilities":{"modalities":["text"],"authentication":{"methods":["oauth2"]}}}`: {
			AgentName: "n", Label: "L", Description: "d", Version: "1", ProviderName: "P", ProviderURL: "https://p.example",
			Endpoint: "https://a.example", DocumentationURL: "https://d.example", Modalities: []string{"text"}, AuthMethods: []string{"oauth2"},
		},
		`{"name":"n","url":"https://a.example","protocolVersion":"0.3.0","preferredTransport":"GRPC","provider":{"organization":"P"},
		  "capabilities":{"streaming":true},"security":[{"key":[]}]}`: {
			AgentName: "n", Label: "n", ProviderName: "P", Endpoint: "https://a.example",
			A2A: &capability.A2A{
				ProtocolVersion: "0.3.0", ProtocolBinding: "GRPC",
				Capabilities: jsontext.Value(`{"streaming":true}`), Security: jsontext.Value(`[{"key":[]}]`),
			},
		},
		`{"supportedInterfaces":[{"url":"javascript:x"},{"url":"https://a.example","protocolBinding":"JSONRPC","protocolVersion":"1.0"}]}`: {
			Endpoint: "https://a.example", A2A: &capability.A2A{ProtocolVersion: "1.0", ProtocolBinding: "JSONRPC"},
		},
		`{"agent_name":1,"capabilities":["x"],"description":{},"endpoints":{"static":[1,"https://a.example"]},"name":"n","provider":"P","skills":7,"version":"2"}`: {
			AgentName: "n", Label: "n", Version: "2", Endpoint: "https://a.example",
		},
		`{"Name":"n","documentationUrl":"javascript:x","provider":{"url":"https://u:p@p.example"}}`: {},
		`[1]`: {},
	} {
		if diff := cmp.Diff(&want, read(document)); diff != "" {
			t.Errorf("%s\n%s", document, diff)
		}
	}
}

func TestASkillFallsBackOnItsDocument(t *testing.T) {
	facts := read(`{"description":"card","defaultInputModes":["text"],"skills":["junk",{"id":"a","description":"own","tags":["t",1,""],"inputModes":["image"]}]}`)
	for _, want := range []capability.Skill{
		{ID: "a", Description: "own", Tags: []string{"t"}, InputModes: []string{"image"}},
		{ID: "b", Description: "card", InputModes: []string{"text"}},
	} {
		if diff := cmp.Diff(want, facts.Skill(want.ID)); diff != "" {
			t.Error(diff)
		}
	}
}

func TestWhatIsKeptIsBounded(t *testing.T) {
	long, deep := strings.Repeat("é", 9000), strings.Repeat("[", 60)+strings.Repeat("]", 60)
	facts := read(fmt.Sprintf(`{"name":%q,"description":%[1]q,"protocolVersion":"1","capabilities":{"a":%[1]q},"security":%s,"skills":[{"id":"a","tags":[%s"t"]}]}`,
		long, deep, strings.Repeat(`"`+long[:200]+`",`, 30)))
	tags := facts.Skill("a").Tags
	if facts.Description != long[:2*capability.MaxDescription] || facts.Label != long[:2*255] || len(tags) != 20 || tags[0] != long[:2*64] {
		t.Errorf("kept %d, %d and %d bytes, and %d tags", len(facts.Description), len(facts.Label), len(tags[0]), len(tags))
	}
	if facts.A2A.Capabilities != nil || facts.A2A.Security != nil {
		t.Error("kept a part of the card that is too large or too deep")
	}
}

func ExampleReadFacts() {
	card, _ := feed.Canonical([]byte(`{"name": "Translator", "version": 2, "skills": [{"id": "translate", "description": "French to English"}]}`))
	facts := capability.ReadFacts(card)
	fmt.Printf("%q %q %q\n", facts.Label, facts.Version, facts.Skill("translate").Description)
	// Output: "Translator" "" "French to English"
}
