package main

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"gocloud.dev/blob"
)

// TestMain leaves the SDK nothing to look up: no profile, no proxy and no instance metadata.
func TestMain(m *testing.M) {
	for _, setting := range os.Environ() {
		if name, _, _ := strings.Cut(setting, "="); strings.HasPrefix(name, "AWS_") || strings.HasSuffix(strings.ToUpper(name), "_PROXY") {
			_ = os.Unsetenv(name)
		}
	}
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test-secret", "AWS_EC2_METADATA_DISABLED": "true",
		"AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
		"AWS_MAX_ATTEMPTS": "1", // so that each fault reaches our code
	} {
		_ = os.Setenv(name, value)
	}
	os.Exit(m.Run())
}

func bucketURL(endpoint, folder string) string {
	return "s3://backups/" + folder + "?region=us-east-1&use_path_style=true&endpoint=" + endpoint
}

// fault may answer a request in the server's place.
type fault func(w http.ResponseWriter, r *http.Request) (answered bool)

// fakeS3 is gofakes3 on a loopback port, which lists three names to a page.
type fakeS3 struct {
	endpoint   string
	fault      atomic.Pointer[fault]
	laterPages atomic.Int64
}

func startFake(t *testing.T) *fakeS3 {
	backend := s3mem.New()
	ok(t, backend.CreateBucket("backups"))
	f, handler := new(fakeS3), gofakes3.New(backend).Server()
	f.inject(func(http.ResponseWriter, *http.Request) bool { return false })
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if query := r.URL.Query(); query.Has("list-type") {
			if query.Has("continuation-token") {
				f.laterPages.Add(1)
			}
			query.Set("max-keys", "3")
			r.URL.RawQuery = query.Encode()
		}
		if !(*f.fault.Load())(w, r) {
			handler.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	f.endpoint = server.URL
	return f
}

func (f *fakeS3) inject(next fault) { f.fault.Store(&next) }

// startSeaweed runs SeaweedFS on loopback ports, and returns its S3 endpoint.
func startSeaweed(t *testing.T) string {
	weed, err := exec.LookPath("weed")
	if err != nil || testing.Short() {
		t.Skip("this needs SeaweedFS's weed on PATH, and no -short")
	}
	dir := t.TempDir()
	args := []string{
		"server", "-s3", "-dir=" + dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.ip.bind=127.0.0.1", "-master.telemetry=false",
		"-s3.port.iceberg=0", "-master.volumeSizeLimitMB=64", "-master.electionTimeout=1s", "-volume.minFreeSpace=0",
		"-filer.localSocket=" + filepath.Join(dir, "f"), "-s3.localSocket=" + filepath.Join(dir, "s"),
	}
	var endpoint string
	var held []net.Listener
	for _, flag := range []string{"master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc", "s3.port.grpc", "s3.port"} {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		ok(t, err)
		held, endpoint = append(held, l), "http://"+l.Addr().String()
		args = append(args, "-"+flag+"="+strconv.Itoa(l.Addr().(*net.TCPAddr).Port))
	}
	for _, l := range held {
		ok(t, l.Close())
	}
	log, err := os.Create(filepath.Join(dir, "log"))
	ok(t, err)
	defer log.Close()
	server := exec.CommandContext(t.Context(), weed, args...)
	server.Dir, server.Stderr, server.Env = dir, log, append(os.Environ(), "HOME="+dir, "TMPDIR="+dir)
	ok(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(250 * time.Millisecond) {
		if err = createBucket(t, endpoint); err == nil {
			return endpoint
		} else if time.Now().After(deadline) {
			said, _ := os.ReadFile(log.Name())
			t.Fatal(fmt.Errorf("%w\n%s", err, said))
		}
	}
}

func createBucket(t *testing.T, endpoint string) error {
	bucket, err := blob.OpenBucket(t.Context(), bucketURL(endpoint, ""))
	ok(t, err)
	defer bucket.Close()
	var client *s3.Client
	bucket.As(&client)
	_, _ = client.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: new("backups")}) // An earlier try may have.
	return bucket.WriteAll(t.Context(), "ready", make([]byte, 1<<16), nil)
}
