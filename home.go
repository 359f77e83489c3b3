package onceward

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// probeSize is more than either database needs to take one more write.
const probeSize = 1 << 20

func makeHome(home string) (string, error) {
	if home = cmp.Or(home, os.Getenv("ONCEWARD_HOME")); home == "" {
		config, err := os.UserConfigDir()
		if err != nil {
			return "", fmt.Errorf("%w; set ONCEWARD_HOME", err)
		}
		home = filepath.Join(config, "onceward")
	}
	home, err := filepath.Abs(home)
	if err != nil {
		return "", err
	}
	return home, os.MkdirAll(home, 0o700)
}

// blameHome adds to the error of a database in the home that the home takes no more data,
// if that is so. On a full disk SQLite may report an I/O error, and Temporal only times out.
func blameHome(home string, err error) error {
	probe, cause := os.CreateTemp(home, "probe-")
	if cause == nil {
		_, cause = probe.Write(make([]byte, probeSize))
		cause = cmp.Or(cause, probe.Close())
		_ = os.Remove(probe.Name())
	}
	if failure, ok := errors.AsType[*fs.PathError](cause); ok {
		return fmt.Errorf("%s cannot be written to: %w. Nothing stored is lost: fix that, and try again (%w)", home, failure.Err, err)
	}
	return err
}
