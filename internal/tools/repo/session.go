package repo

import (
	"context"

	"github.com/siftkv/sift/internal/base"
)

// session publishes entries. From before its first, it always has a plan or a head in the repo.
type session struct {
	Repo
	id     base.Identity
	marker string // its plan or head
}

func (r Repo) newSession() *session { return &session{Repo: r, id: base.NewIdentity()} }

// announce puts a plan, which keeps Prune from the files that it names.
func (s *session) announce(ctx context.Context, e entry, meta metadata) error {
	return s.setMarker(ctx, string(plan)+e.name(), meta)
}

// publish may be called again after it fails.
func (s *session) publish(ctx context.Context, e entry, c content) error {
	if s.marker == "" {
		if err := s.announce(ctx, e, metadata{}); err != nil {
			return err
		}
	}
	if _, err := s.putObject(ctx, e.name(), c); err != nil {
		return err
	}
	return s.setMarker(ctx, string(head)+e.name(), metadata{})
}

func (s *session) setMarker(ctx context.Context, name string, meta metadata) error {
	if _, err := s.putObject(ctx, name, content{metadata: meta}); err != nil {
		return err
	}
	if s.marker != "" && s.marker != name {
		_ = s.remove(ctx, s.marker) // It may stay until a Prune, so a writer needs no right to delete.
	}
	s.marker = name
	return nil
}
