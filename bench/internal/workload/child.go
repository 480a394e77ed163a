package workload

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"

	"github.com/siftkv/sift/bench/internal/host"
)

const jobVariable = "SIFT_BENCH_JOB"

// A child is a process of this program that runs a job.
type child struct {
	cmd     *exec.Cmd
	stdin   io.WriteCloser
	stdout  io.ReadCloser
	stderr  bytes.Buffer
	samples *json.Decoder
}

func start(job Job) (*child, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(job)
	if err != nil {
		return nil, err
	}
	c := &child{cmd: exec.Command(self)}
	c.cmd.Env, c.cmd.Stderr = append(os.Environ(), jobVariable+"="+string(encoded)), &c.stderr
	if c.stdin, err = c.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if c.stdout, err = c.cmd.StdoutPipe(); err != nil {
		return nil, err
	}
	c.samples = json.NewDecoder(c.stdout)
	if job.OneCore {
		return c, host.StartOnOneCore(c.cmd)
	}
	return c, c.cmd.Start()
}

// startReady starts a child whose first sample says that it is ready, and waits for that.
func startReady(job Job) (*child, error) {
	c, err := start(job)
	if err != nil {
		return nil, err
	}
	if _, err := c.next(); err != nil {
		return nil, cmp.Or(c.wait(), err)
	}
	return c, nil
}

// next returns the child's next sample, or io.EOF once it has exited.
func (c *child) next() (sample Sample, err error) {
	err = c.samples.Decode(&sample)
	return sample, err
}

// drain passes on the remaining samples, and waits for the child to exit.
func (c *child) drain(emit func(Sample)) error {
	for {
		sample, err := c.next()
		if err != nil {
			if errors.Is(err, io.EOF) {
				err = nil
			}
			return errors.Join(err, c.wait())
		}
		emit(sample)
	}
}

// kill ends a child whose results are no longer wanted.
func (c *child) kill() {
	_ = c.cmd.Process.Kill() // fails only if it has exited
	_ = c.wait()
}

// wait closes the child's pipes, and waits for it to exit.
func (c *child) wait() error {
	c.stdin.Close()
	c.stdout.Close()
	if err := c.cmd.Wait(); err != nil {
		return fmt.Errorf("%w\n%s", err, bytes.TrimSpace(c.stderr.Bytes()))
	}
	return nil
}

// Spawn runs a job in a new process of this program, which must call [ServeJob]
// first, and passes on each sample as it is measured.
func Spawn(job Job, emit func(Sample)) error {
	c, err := start(job)
	if err == nil {
		err = c.drain(emit)
	}
	return job.failed(err)
}

// failed names the job in an error, if there is one.
func (job Job) failed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s on %v: %w", job.Engine, job.Data, err)
}

// ServeJob runs the job and exits, if [Spawn] started this process.
func ServeJob() {
	encoded, ok := os.LookupEnv(jobVariable)
	if !ok {
		return
	}
	var job Job
	err := json.Unmarshal([]byte(encoded), &job)
	if err == nil {
		out := json.NewEncoder(os.Stdout)
		// If the parent is gone, the write raises SIGPIPE and ends this process too.
		err = job.run(func(s Sample) { _ = out.Encode(s) })
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}
