package engine

import "log/slog"

// Handle leads from a public DB, which embeds it under a private name, to its store. It shows in no
// documentation, and only code in this module can follow it.
type Handle struct {
	behind *Store
	logger *slog.Logger
}

// NewHandle returns a handle for a store and its user's logger.
func NewHandle(s *Store, logger *slog.Logger) Handle { return Handle{s, logger} }

func (h *Handle) follow() *Handle { return h }

// Behind returns what NewHandle was given.
func Behind(db interface{ follow() *Handle }) (*Store, *slog.Logger) {
	h := db.follow()
	return h.behind, h.logger
}
