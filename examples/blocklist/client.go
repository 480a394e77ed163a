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

const maxReplyBytes = 16 << 20

// A client knows the list as of its download. It is told of removals at once, but not of additions.
type client struct {
	server      string
	suspects    filter.Filter
	filterBytes int
}

func newClient(server string) (*client, error) {
	data, err := get(server + "/filter")
	if err != nil {
		return nil, err
	}
	suspects, err := filter.Read(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	return &client{server, suspects, len(data)}, nil
}

func (c *client) blocked(visit string) (bool, error) {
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
