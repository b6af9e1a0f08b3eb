package crc

import "unsafe"

// Copier sums some bytes while parts of them are being copied out, so that a large
// record comes from memory once and not twice. Outside Begin and End, and if it is
// nil, it only copies.
type Copier struct {
	sum  uint32
	rest []byte // the bytes that are not in sum yet
}

// Begin starts the checksum of p, going on from sum.
func (c *Copier) Begin(sum uint32, p []byte) { c.sum, c.rest = sum, p }

// MinCopy is the fewest bytes for which one pass is clearly faster than two.
const MinCopy = 32 << 10

// Copy is the built-in copy, for slices of one length that do not overlap. It saves a
// pass over src if that is a large part of the bytes being summed, and lies after the
// parts copied so far. Such a copy may bypass the processor's cache.
func (c *Copier) Copy(dst, src []byte) {
	if len(src) < MinCopy {
		copy(dst, src)
	} else {
		c.copyLarge(dst, src)
	}
}

func (c *Copier) copyLarge(dst, src []byte) {
	if c == nil || len(dst) != len(src) {
		copy(dst, src)
		return
	}
	at := address(src) - address(c.rest)
	if at > uintptr(len(c.rest)) || len(src) > len(c.rest[at:]) {
		copy(dst, src)
		return
	}
	c.sum = update(c.sum, c.rest[:at])
	c.sum = updateCopy(c.sum, dst, src)
	c.rest = c.rest[at:][len(src):]
}

func address(p []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(p))) }

// End returns the checksum of all the bytes that Begin was given.
func (c *Copier) End() uint32 {
	rest := c.rest
	c.rest = nil
	return update(c.sum, rest)
}
