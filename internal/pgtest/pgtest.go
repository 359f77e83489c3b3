// Package pgtest runs a real PostgreSQL server for tests, on loopback.
package pgtest

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"testing"
)

// Server is a running server with an empty database.
type Server struct {
	URL string

	bin, dir string
	port     int
}

// find returns the folder of PostgreSQL's programs, which Debian keeps off the PATH.
func find() (string, error) {
	if path, err := exec.LookPath("pg_ctl"); err == nil {
		path, err = filepath.EvalSymlinks(path)
		return filepath.Dir(path), err
	}
	if paths, _ := filepath.Glob("/usr/lib/postgresql/*/bin/pg_ctl"); len(paths) > 0 {
		return filepath.Dir(paths[len(paths)-1]), nil
	}
	return "", errors.New("PostgreSQL is not installed")
}

// Require skips the test if PostgreSQL is not installed.
func Require(t testing.TB) {
	t.Helper()
	if _, err := find(); err != nil {
		t.Skip(err)
	}
}

// New is Require and Start, with a server that stops when the test ends.
func New(t testing.TB) *Server {
	t.Helper()
	Require(t)
	s, err := Start()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Stop)
	return s
}

// Start makes a server and starts it.
func Start() (s *Server, err error) {
	s = new(Server)
	if s.bin, err = find(); err != nil {
		return nil, err
	}
	if s.dir, err = os.MkdirTemp("", "onceward-postgres-"); err != nil {
		return nil, err
	}
	if nobody, err := user.Lookup("nobody"); err == nil && os.Geteuid() == 0 {
		uid, _ := strconv.Atoi(nobody.Uid)
		_ = os.Chown(s.dir, uid, -1) // If it fails, initdb says so.
	}
	probe, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	s.URL = fmt.Sprintf("postgres://onceward@%s/postgres?sslmode=disable", probe.Addr())
	_, port, _ := net.SplitHostPort(probe.Addr().String())
	s.port, _ = strconv.Atoi(port)
	if err := errors.Join(probe.Close(), s.run("initdb", "--username=onceward", "--auth=trust", "--no-sync", "--encoding=UTF8"), s.Up()); err != nil {
		s.Stop()
		return nil, err
	}
	return s, nil
}

// Program returns the path of one of PostgreSQL's client programs, such as pg_dump.
func (s *Server) Program(name string) string { return filepath.Join(s.bin, name) }

// run runs one of PostgreSQL's programs, which refuse to run as root.
func (s *Server) run(program string, args ...string) error {
	argv := append([]string{s.Program(program), "--pgdata", s.dir}, args...)
	if os.Geteuid() == 0 {
		argv = append([]string{"runuser", "-u", "nobody", "--"}, argv...)
	}
	cmd := exec.Command(argv[0], argv[1:]...) //nolint:gosec // They are PostgreSQL's own programs.
	cmd.Dir = s.dir
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", program, err, out)
	}
	return nil
}

// Up starts the server, and waits until it takes connections.
func (s *Server) Up() error {
	return s.run("pg_ctl", "start", "--wait", "--log", filepath.Join(s.dir, "log"),
		"--options", fmt.Sprintf("-p %d -h 127.0.0.1 -k %s -c max_connections=200", s.port, s.dir))
}

// Down stops the server as a crash would.
func (s *Server) Down() error { return s.run("pg_ctl", "stop", "--mode=immediate") }

// Crash is Down, then Up.
func (s *Server) Crash() error { return errors.Join(s.Down(), s.Up()) }

// Stop stops the server and removes its files.
func (s *Server) Stop() {
	_ = s.Down()
	_ = os.RemoveAll(s.dir)
}
