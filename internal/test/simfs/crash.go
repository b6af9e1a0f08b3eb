package simfs

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
)

// blockSize is small so that small tests tear records in every way.
const blockSize = 48

// change is a creation (no from), a removal (no to) or a rename.
type change struct {
	from, to string
	node     *node
}

func (c change) dir() string { return parent(cmp.Or(c.to, c.from)) }

func (c change) apply(names map[string]*node) {
	if c.from != "" && names[c.from] == c.node {
		delete(names, c.from)
	}
	if c.to != "" {
		names[c.to] = c.node
	}
}

// Restart ends the process, but not the machine: faults and locks are gone, and
// all that was written is still there, no more durable than before.
func (s *FS) Restart() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fault, s.locks = 0, map[string]bool{}
}

// PowerCut is Restart with the loss of some of what was not durable.
func (s *FS) PowerCut() {
	s.Restart()
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.pending {
		if s.rng.IntN(2) == 0 {
			c.apply(s.durable)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(s.durable)) {
		if s.durable[parent(key)] == nil {
			delete(s.durable, key)
		} else {
			s.mangle(s.durable[key])
		}
	}
	s.names, s.pending = maps.Clone(s.durable), nil
}

// mangle decides what becomes of a file's unsynced bytes.
func (s *FS) mangle(n *node) {
	if n.synced == len(n.data) {
		return
	}
	data := bytes.Clone(n.data)
	if s.Chunks {
		data = data[:n.synced-n.synced%chunkSize]
	} else if s.rng.IntN(2) == 0 {
		data = data[:n.synced+s.rng.IntN(len(data)-n.synced+1)]
	}
	// Some crashes spoil few blocks, so that intact batches lie beyond the harm.
	odds := 3 << s.rng.IntN(4)
	for at := n.synced; at < len(data); at += blockSize - at%blockSize {
		block := data[at:min(at+blockSize-at%blockSize, len(data))]
		switch s.rng.IntN(odds) {
		case 0:
			clear(block)
		case 1:
			for i := range block {
				block[i] = byte(s.rng.Uint32())
			}
		}
	}
	n.data, n.synced = data, len(data)
	s.touch(n)
}

// Clone returns a disk in the same state that goes its own way.
func (s *FS) Clone(seed uint64) *FS {
	s.mu.Lock()
	defer s.mu.Unlock()
	c, copies := New(seed), map[*node]*node{}
	copyOf := func(n *node) *node {
		if copies[n] == nil {
			copies[n] = &node{n.dir, bytes.Clone(n.data), n.synced, n.modTime}
		}
		return copies[n]
	}
	for key, n := range s.names {
		c.names[key] = copyOf(n)
	}
	for key, n := range s.durable {
		c.durable[key] = copyOf(n)
	}
	for _, p := range s.pending {
		c.pending = append(c.pending, change{p.from, p.to, copyOf(p.node)})
	}
	c.clock = s.clock
	return c
}

// Files returns a copy of every file, by its path from the root.
func (s *FS) Files() map[string][]byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	files := map[string][]byte{}
	for key, n := range s.names {
		if !n.dir {
			files[key] = bytes.Clone(n.data)
		}
	}
	return files
}
