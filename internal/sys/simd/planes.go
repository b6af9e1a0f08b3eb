package simd

import (
	"encoding/binary"
	"math/bits"
)

// Planes holds elements by byte: plane j has byte j of each. Only as many are
// used as an element has bytes.
type Planes [8][]byte

// Cut makes the planes the equal parts of data.
func (p *Planes) Cut(data []byte, width int) {
	n := len(data) >> bitsOfWidth(width)
	for j := range width {
		p[j] = data[j*n : (j+1)*n]
	}
}

// Split copies the elements of data into the planes. On the way, it rotates the
// top 16 bits of each left by turn bits, unless elements are bytes.
func (p *Planes) Split(data []byte, width, turn int) {
	if p.check(data, width); width == 1 {
		copy(p[0], data)
		return
	}
	p.splitPlain(data, width, turn, splitKernel(data, p, width, turn))
}

// Join is the inverse of [Planes.Split].
func (p *Planes) Join(data []byte, width, turn int) {
	if p.check(data, width); width == 1 {
		copy(data, p[0])
		return
	}
	p.joinPlain(data, width, turn, joinKernel(data, p, width, turn))
}

// check panics if a plane is too short.
func (p *Planes) check(data []byte, width int) {
	for _, plane := range p[:width] {
		_ = plane[:len(plane):len(plane)][:len(data)>>bitsOfWidth(width)]
	}
}

// pairTurn returns the rotation of planes j and j+1.
func pairTurn(j, width, turn int) int {
	if j+2 < width {
		return 0
	}
	return turn
}

func (p *Planes) splitPlain(data []byte, width, turn, from int) {
	n := len(data) >> bitsOfWidth(width)
	for j := 0; j < width && from < n; j += 2 {
		low, high, turn := p[j][:n], p[j+1][:n], pairTurn(j, width, turn)
		for i := from; i < n; i++ {
			pair := bits.RotateLeft16(binary.LittleEndian.Uint16(data[i*width+j:]), turn)
			low[i], high[i] = byte(pair), byte(pair>>8)
		}
	}
}

func (p *Planes) joinPlain(data []byte, width, turn, from int) {
	n, pairs := len(data)>>bitsOfWidth(width), Words[uint16](data)
	for j := 0; j < width && from < n; j += 2 {
		low, high, turn := p[j][:n], p[j+1][:n], -pairTurn(j, width, turn)
		at, step := (from*width+j)/2, width/2
		for i := from; i < n; i++ {
			pairs[at] = bits.RotateLeft16(uint16(low[i])|uint16(high[i])<<8, turn)
			at += step
		}
	}
}

// List is 256 values of 16 bits, by byte.
type List struct{ Low, High [256]byte }

// LookUp fills two planes of equal length from src, which has three parts: a
// bit for each value, set if it is unlisted; the high byte of each unlisted
// value; and a byte for each value, which is its place in the list or else its
// low byte. It reports whether src has just those bytes.
func (l *List) LookUp(low, high, src []byte) bool {
	mapSize, n := (len(low)+7)/8, len(low)
	if len(src) < mapSize+n {
		return false
	}
	bitmap, rest, codes := src[:mapSize], src[mapSize:], src[len(src)-n:]
	if countBits(bitmap) != len(rest)-n || n%8 != 0 && bitmap[mapSize-1]>>(n%8) != 0 {
		return false
	}
	done, used := lookUpKernel(low, high[:n:len(high)], codes, bitmap, rest, l)
	l.lookUpPlain(low[done:], high[done:], codes[done:], bitmap[done/8:], rest[used:])
	return true
}

func countBits(bitmap []byte) (count int) {
	for at := 0; at < len(bitmap); at += 8 {
		count += bits.OnesCount64(loadPadded(bitmap, at))
	}
	return count
}

// lookUpPlain takes every value for listed, and then mends those that are not.
func (l *List) lookUpPlain(low, high, codes, bitmap, rest []byte) {
	low, high = low[:len(codes)], high[:len(codes)]
	for i, code := range codes {
		low[i], high[i] = l.Low[code], l.High[code]
	}
	used := 0
	for at := 0; at < len(bitmap); at += 8 {
		for unlisted := loadPadded(bitmap, at); unlisted != 0; unlisted &= unlisted - 1 {
			i := 8*at + bits.TrailingZeros64(unlisted)
			low[i], high[i] = codes[i], rest[used]
			used++
		}
	}
}
