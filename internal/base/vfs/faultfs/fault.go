package faultfs

import (
	"errors"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
)

// ErrInjected is a cause for tests to inject and then look for.
var ErrInjected = errors.New("faultfs: injected fault")

// Kind is a kind of operation.
type Kind string

// The kinds of operation. Create covers CreateLog, Open covers Map, Write covers
// Append, Remove covers RemoveDir, and Close is that of a written file. Stat is Access,
// Named or FreeBytes, and Chmod is SetAccess. Rewrite is a Write and then a Sync.
const (
	Create     Kind = "create"
	Open       Kind = "open"
	List       Kind = "list"
	Mkdir      Kind = "mkdir"
	Remove     Kind = "remove"
	Rename     Kind = "rename"
	Link       Kind = "link"
	SyncDir    Kind = "syncdir"
	Lock       Kind = "lock"
	Read       Kind = "read"
	Write      Kind = "write"
	Sync       Kind = "sync"
	Close      Kind = "close"
	OpenDir    Kind = "opendir"
	LockShared Kind = "lockshared"
	Stat       Kind = "stat"
	Chmod      Kind = "chmod"
	Allocate   Kind = "allocate"
	Truncate   Kind = "truncate"
)

// Op is an operation that is about to run.
type Op struct {
	Kind Kind
	Path string
}

func (op Op) String() string { return string(op.Kind) + " " + op.Path }

// Mutates reports whether op can change a file or a name, or make one durable.
func (op Op) Mutates() bool {
	return !slices.Contains([]Kind{Open, OpenDir, List, LockShared, Stat, Read, Close}, op.Kind)
}

// Effect is how much of a failed operation happened.
type Effect int

const (
	// NoEffect is an operation that did not happen.
	NoEffect Effect = iota
	// PartEffect is a Write that stores half its bytes, or a Sync that fails as on
	// Linux: the bytes stay readable, but no later Sync persists them. For other
	// operations it is NoEffect.
	PartEffect
	// FullEffect is an operation that happened, though it reports failure.
	FullEffect
)

func (e Effect) String() string { return [...]string{"no effect", "part effect", "full effect"}[e] }

// Fault is what happens to an operation. With a nil Err it runs as usual.
type Fault struct {
	Err    error
	Effect Effect
}

// Injector decides an operation's fate just before it runs. It may be called
// concurrently, may block, and may take images of the file system.
type Injector func(Op) Fault

// Match selects operations.
type Match func(Op) bool

// On matches the given kinds of operation, or all if none is given, on files whose
// base name matches a [filepath.Match] pattern.
func On(pattern string, kinds ...Kind) Match {
	return func(op Op) bool {
		named, _ := filepath.Match(pattern, filepath.Base(op.Path))
		return named && (len(kinds) == 0 || slices.Contains(kinds, op.Kind))
	}
}

// Nth narrows m to its nth match, counting from 0.
func (m Match) Nth(n int) Match { return m.counted(func(i int) bool { return i == n }) }

// From narrows m to its nth match, counting from 0, and all later ones.
func (m Match) From(n int) Match { return m.counted(func(i int) bool { return i >= n }) }

func (m Match) counted(keep func(int) bool) Match {
	var seen atomic.Int64
	return func(op Op) bool { return m(op) && keep(int(seen.Add(1)-1)) }
}

// Fail gives every match the fault.
func (m Match) Fail(fault Fault) Injector {
	return func(op Op) Fault {
		if m(op) {
			return fault
		}
		return Fault{}
	}
}

// Block holds every match until release is called, and from then on gives each the
// fault that release was given. The zero Fault lets them run.
func (m Match) Block() (in Injector, release func(Fault)) {
	var once sync.Once
	var verdict Fault
	released := make(chan struct{})
	in = func(op Op) Fault {
		if !m(op) {
			return Fault{}
		}
		<-released
		return verdict
	}
	return in, func(fault Fault) {
		once.Do(func() {
			verdict = fault
			close(released)
		})
	}
}
