package main

import (
	"github.com/go-json-experiment/json/jsontext"
	"github.com/rogpeppe/go-internal/testscript"

	"verifeed/feed/issuer"
)

// The script command "agent-append DIR PAYLOAD" signs what the agent's commands would refuse to.
func init() {
	scriptCommands["agent-append"] = scriptCommand(2, func(ts *testscript.TestScript, args []string) {
		f, err := issuer.Open(ts.MkAbs(args[0]), nil)
		ts.Check(err)
		defer f.Close()
		ts.Check(f.Append(jsontext.Value(args[1])))
	})
}
