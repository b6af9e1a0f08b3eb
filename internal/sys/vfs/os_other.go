//go:build !linux && !darwin

package vfs

func exchangeAtomically(_, _ string) bool { return false }
