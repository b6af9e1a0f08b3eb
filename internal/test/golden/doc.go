// Package golden tests that the stores in testdata/golden, which releases wrote,
// still open, read whole and take appends. Those files never change.
//
// To pin a new format version, write its stores to a new folder:
//
//	go test -tags lmdb ./internal/test/golden -run Write -write ../../../testdata/golden/v2
package golden
