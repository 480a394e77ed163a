package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/siftkv/sift/filter"
)

const (
	maxReplyBytes = 16 << 20
	maxFilterAge  = time.Minute
)

// A client learns of a removal from the list at once, and of an addition within maxFilterAge.
type client struct {
	server      string
	suspects    filter.Filter
	filterBytes int
	downloaded  time.Time
}

func newClient(server string) (*client, error) {
	c := &client{server: server}
	return c, c.download()
}

func (c *client) download() error {
	started := time.Now()
	data, err := get(c.server + "/filter")
	if err != nil {
		return err
	}
	suspects, err := filter.Read(bytes.NewReader(data))
	if err != nil {
		return err
	}
	c.suspects, c.filterBytes, c.downloaded = suspects, len(data), started
	return nil
}

func (c *client) blocked(visit string) (bool, error) {
	if time.Since(c.downloaded) >= maxFilterAge {
		if err := c.download(); err != nil {
			return false, err
		}
	}
	if !c.suspects.MayContain([]byte(visit)) {
		return false, nil
	}
	answer, err := get(c.server + "/blocked?url=" + url.QueryEscape(visit))
	if err != nil {
		return false, err
	}
	return strconv.ParseBool(string(answer))
}

func get(address string) ([]byte, error) {
	resp, err := (&http.Client{Timeout: time.Minute}).Get(address)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: status %d", address, resp.StatusCode)
	}
	return io.ReadAll(io.LimitReader(resp.Body, maxReplyBytes))
}
