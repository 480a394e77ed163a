package write

import "sync"

// Gate bounds the bytes that writers have copied on their way to the log. It lets them through in
// order, and always lets one through, however large. It is safe for concurrent use.
type Gate struct {
	MaxBytes int

	mu      sync.Mutex
	bytes   int
	waiting []entrant
}

type entrant struct {
	bytes    int
	admitted chan struct{}
}

// Enter waits until there is room for so many bytes. Leave must follow.
func (g *Gate) Enter(bytes int) {
	g.mu.Lock()
	if len(g.waiting) == 0 && g.take(bytes) {
		g.mu.Unlock()
		return
	}
	e := entrant{bytes, make(chan struct{})}
	g.waiting = append(g.waiting, e)
	g.mu.Unlock()
	<-e.admitted
}

// Leave gives back what Enter took.
func (g *Gate) Leave(bytes int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for g.bytes -= bytes; len(g.waiting) > 0 && g.take(g.waiting[0].bytes); g.waiting = g.waiting[1:] {
		close(g.waiting[0].admitted)
	}
}

func (g *Gate) take(bytes int) bool {
	if g.bytes > 0 && bytes > g.MaxBytes-g.bytes {
		return false
	}
	g.bytes += bytes
	return true
}
