// Package durability holds no code, only the tests of what a store promises when
// power fails, a process is killed, a disk refuses or bytes are damaged. They use the
// public API, over the simulated disk in package faultfs or over real files.
//
// Run with -v, they log how many crash points and damaged images they tried.
// -short tries a sample, and -crash.seed picks other workloads and power cuts.
package durability
