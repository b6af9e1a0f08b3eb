//go:build !lmdb || !cgo

package peer

// LMDB has no Load and no Open without the build tag lmdb.
var LMDB = Peer{Name: "LMDB"}

// RandomLMDB is absent too.
var RandomLMDB = Peer{Name: "LMDB, no read-ahead"}
