// Package backup tests Verify, Checkpoint, snapshot streams, Restore and Repair through the
// public API, mostly on a simulated disk. It also keeps the golden store and stream, which
// every later release must read.
package backup
