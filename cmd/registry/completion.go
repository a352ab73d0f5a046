package main

import "fmt"

type completionCmd struct {
	Shell string `arg:"" enum:"bash,zsh" help:"bash or zsh."`
}

// Each shell is told to run the program with the line in $COMP_LINE, which kongplete answers.
var completionScripts = map[string]string{
	"bash": "complete -o default -C registry registry",
	"zsh":  "autoload -U +X compinit bashcompinit && compinit && bashcompinit\ncomplete -o default -C registry registry",
}

func (c *completionCmd) Run() error {
	_, err := fmt.Println(completionScripts[c.Shell])
	return err
}
