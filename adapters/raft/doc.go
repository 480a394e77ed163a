// Package siftraft replicates a sift store with github.com/hashicorp/raft.
//
// [LogStore] holds raft's log and votes. [FSM] is a state machine whose data stays on
// disk and may be larger than memory. Either works without the other.
//
// The example directory has a replicated key-value server built from both.
package siftraft
