// Package apitest keeps the exported Go API compatible. testdata/api.txt has a
// line for each thing that a release has promised, and the test fails if one no
// longer holds. After adding to the API, record the additions:
//
//	go test -tags lmdb,hdf5 ./internal/test/apitest -add
//
// That never removes a line.
package apitest
