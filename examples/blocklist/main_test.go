package main

import (
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/siftkv/sift"
)

func TestExactlyTheListedVisitsAreBlockedWithFewQuestions(t *testing.T) {
	var out strings.Builder
	if err := run(&out); err != nil {
		t.Fatal(err)
	}
	var filterKB, listKB, visits, blocked, questions int
	_, err := fmt.Sscanf(out.String(), "%d KB of filter for %d KB of URLs\n%d visits, %d blocked, %d questions",
		&filterKB, &listKB, &visits, &blocked, &questions)
	if err != nil || filterKB > 135 || blocked != visits/badEvery || questions <= blocked || questions > blocked+150 {
		t.Errorf("error %v in\n%s", err, &out)
	}
}

func TestTheServerHasTheLastWord(t *testing.T) {
	db, err := sift.Open("", sift.Options{InMemory: true})
	if err != nil {
		t.Fatal(err)
	}
	const visit = "https://bad.example/?a=1&b=%20 c#d"
	if err := db.Put([]byte(visit), nil); err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(newServer(db))
	defer server.Close()
	c, err := newClient(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	if blocked, err := c.blocked(visit); !blocked || err != nil {
		t.Errorf("listed: got %v, %v", blocked, err)
	}
	if err := db.Delete([]byte(visit)); err != nil {
		t.Fatal(err)
	}
	if blocked, err := c.blocked(visit); blocked || err != nil {
		t.Errorf("removed: got %v, %v", blocked, err)
	}
	if err := db.Put([]byte(badURL(1)), nil); err != nil {
		t.Fatal(err)
	}
	c.downloaded = c.downloaded.Add(-maxFilterAge)
	if blocked, err := c.blocked(badURL(1)); !blocked || err != nil {
		t.Errorf("added: got %v, %v", blocked, err)
	}
	if err := db.Close(); err != nil {
		t.Fatal(err)
	}
	if _, err := c.blocked(badURL(1)); err == nil {
		t.Error("a failing server passed for an answer")
	}
}
