// Package runs finds the run, such as a shard, that a record's number falls in. A shuffled
// read asks for each record, and a binary search would wait for a load at every step.
package runs

import (
	"math/bits"
	"sort"
)

// Index is some runs that follow each other. It is immutable.
type Index[T int | int64] struct {
	bounds []T
	// guide has, for each stretch of 1<<shift numbers, the run that has its first. There
	// are a few stretches for each run, so most numbers are in that run or the next.
	guide []int32
	shift uint
}

// New takes over where each run starts, and then where the last ends. Those must not
// fall, or be negative. Numbers before the first run count as in it.
func New[T int | int64](bounds []T) Index[T] {
	end := uint64(bounds[len(bounds)-1])
	x := Index[T]{bounds: bounds, shift: uint(max(bits.Len64(end)-bits.Len(uint(len(bounds)))-2, 0))}
	x.guide = make([]int32, end>>x.shift+1)
	run := 0
	for i := range x.guide {
		for run+2 < len(bounds) && uint64(bounds[run+1]) <= uint64(i)<<x.shift {
			run++
		}
		x.guide[i] = int32(run)
	}
	return x
}

// Find returns the run that has n, which must be from 0 up to the end of the last.
func (x *Index[T]) Find(n T) int {
	if len(x.bounds) == 2 { // which is inlined
		return 0
	}
	return x.find(n)
}

func (x *Index[T]) find(n T) int {
	run := int(x.guide[uint64(n)>>(x.shift&63)])
	run += 1 + int(int64(n-x.bounds[run+1])>>63) // a branch would often be mispredicted
	if n >= x.bounds[run+1] {
		return x.search(n)
	}
	return run
}

func (x *Index[T]) search(n T) int {
	return sort.Search(len(x.bounds), func(i int) bool { return x.bounds[i] > n }) - 1
}
