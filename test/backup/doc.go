// Package backup tests Verify, Checkpoint, snapshot streams, Restore and Repair through the
// public API, mostly on a simulated disk.
package backup
