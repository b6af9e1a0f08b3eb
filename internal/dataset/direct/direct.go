// Package direct lets packages of this module reach the store beneath a
// writer.Writer, without making that a promise to users.
package direct

import "github.com/larderdb/larder/internal/store"

// Store returns the store of a *writer.Writer. While raw is set, the Writer
// holds nothing back and uses encoding 0, so the caller may write such payloads
// to the store itself, with the fields in the order of the Writer's schema.
//
// Package writer sets it. Until then it returns nil.
var Store = func(writer any) (s store.Writer, raw bool) { return nil, false }
