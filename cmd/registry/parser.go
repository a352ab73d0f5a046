package main

import (
	"context"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

func newParser(ctx context.Context) *kong.Kong {
	return kong.Must(new(commands),
		kong.Name("registry"),
		kong.Description("An agent registry that nobody has to trust. To see it at work, run `registry demo`."),
		kong.TypeMapper(reflect.TypeFor[netip.Prefix](), kong.MapperFunc(decodeNetwork)),
		kong.PostBuild(bindVariables),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}),
		kong.BindTo(ctx, (*context.Context)(nil)),
	)
}

// spellOut takes the usual ways of asking for help or the version as those.
func spellOut(parser *kong.Kong, args []string) []string {
	switch {
	case len(args) == 0:
		return []string{"--help"}
	case args[0] == "help":
		return append(args[1:], "--help")
	case args[0] == "--version":
		return []string{"version"}
	case len(args) == 1 && slices.ContainsFunc(parser.Model.Children, func(c *kong.Node) bool { return c.Name == args[0] && !c.Leaf() }):
		return append(args, "--help")
	}
	return args
}

// decodeNetwork reads a CIDR flag, which may also be one address.
func decodeNetwork(ctx *kong.DecodeContext, target reflect.Value) error {
	var text string
	if err := ctx.Scan.PopValueInto("network", &text); err != nil {
		return err
	}
	network, err := netip.ParsePrefix(text)
	if address, bad := netip.ParseAddr(text); bad == nil {
		network, err = address.Prefix(address.BitLen())
	}
	if err != nil {
		return fmt.Errorf("%q is neither an IP address nor a network such as 10.0.0.0/8", text)
	}
	target.Set(reflect.ValueOf(network))
	return nil
}

// bindVariables lets the environment give the flags that are a machine's settings.
// A flag that says what one command does has no variable: names such as REGISTRY_NAME
// and REGISTRY_URL are common in CI, and what an agent signs cannot be taken back.
func bindVariables(k *kong.Kong) error {
	for _, command := range k.Model.Children {
		err := kong.Visit(command, func(node kong.Visitable, next kong.Next) error {
			if flag, ok := node.(*kong.Flag); ok {
				if name := variable(command.Name, flag.Name); name != "" {
					flag.Envs, flag.Tag.Envs = []string{name}, []string{name}
				}
			}
			return next(nil)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// variable returns the environment variable of a top-level command's flag, or "".
func variable(command, flag string) string {
	name := "REGISTRY_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
	switch {
	case command == "agent" && flag == "dir":
		return "REGISTRY_AGENT_DIR"
	case flag == "token" && (command == "agent" || command == "agents"):
		return "" // these talk to other people's registries
	case slices.Contains([]string{"serve", "worker", "mirror"}, command),
		slices.Contains([]string{"server", "token", "data", "state-dir"}, flag):
		return name
	}
	return ""
}
