package main

import (
	"cmp"
	"runtime"
	"runtime/debug"
)

type versionCmd struct{ jsonFlag }

func (c *versionCmd) Run() error {
	if c.JSON {
		return printJSON(map[string]string{"version": version(), "go": runtime.Version()})
	}
	printf("registry %s (%s)", version(), runtime.Version())
	return nil
}

// version is the module's version, which Go derives from the commit built.
func version() string {
	info, _ := debug.ReadBuildInfo()
	return cmp.Or(info.Main.Version, "(devel)")
}
