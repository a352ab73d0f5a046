package kit_test

import (
	"fmt"
	"log"
	"os"

	"verifeed/profiles/capability/kit"
)

func Example() {
	dir, err := os.MkdirTemp("", "agent")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	agent, err := kit.Create(dir, "https://files.example/verifeed/feed") // on later runs: kit.Open(dir, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer agent.Close()

	for _, tools := range []string{
		`{"tools": [{"name": "read"}, {"name": "write"}]}`,
		`{"tools": [{"name": "read"}]}`,
	} {
		capabilities, err := kit.ReadCapabilities([]byte(tools), kit.Override{Name: "Files", Endpoint: "https://files.example/mcp"})
		if err != nil {
			log.Fatal(err)
		}
		changes, err := agent.Sync(capabilities)
		if err != nil {
			log.Fatal(err)
		}
		for _, change := range changes {
			fmt.Println(change.Action, change.Capability)
		}
	}
	// Output:
	// announce read
	// announce write
	// withdraw write
}
