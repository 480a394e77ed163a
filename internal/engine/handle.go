package engine

// Handle leads from a public DB, which embeds it under a private name, to its store. It shows in no
// documentation, and only code in this module can follow it.
type Handle struct{ behind *Store }

// NewHandle returns a handle for a store.
func NewHandle(s *Store) Handle { return Handle{s} }

func (h *Handle) follow() *Store { return h.behind }

// StoreOf returns a DB's store, or nil if Open did not make the DB.
func StoreOf(db interface{ follow() *Store }) *Store { return db.follow() }
