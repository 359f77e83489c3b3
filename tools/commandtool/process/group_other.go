//go:build !unix

package process

import "os/exec"

func isolate(*exec.Cmd) {}

// Kill ends a started Command. Without process groups, its children live on.
func Kill(cmd *exec.Cmd) error { return cmd.Process.Kill() }
