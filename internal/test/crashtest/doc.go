// Package crashtest tests the promises of docs/durability.md on BinFile and CSV:
// with crashes and I/O errors on a simulated disk, and with damage to real files.
// It logs its counts under go test -v. LARDER_LONG=1 runs many more seeds.
package crashtest
