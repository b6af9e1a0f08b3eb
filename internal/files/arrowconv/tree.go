package arrowconv

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/files/nested"
)

// node is a step on the columns' paths. It is a leaf if it has no children, a list if its
// one child is a list's step, and otherwise a struct.
type node struct {
	step     string
	column   *column        // the leaf's, or else the first beneath, whose lists are the node's
	presence *column        // a struct's own mask, if it has one
	absent   arrow.DataType // if set, the node is a leaf of this type that is null throughout
	children []*node
	byStep   map[string]*node // the children that are no leaves
}

func (n *node) name() string { return strings.TrimPrefix(n.step, nested.Member) }

func (n *node) isList() bool { return len(n.children) == 1 && isListStep(n.children[0].step) }

func isListStep(step string) bool { return step == nested.List || step == nested.Map }

// plant makes the columns the leaves of the root n.
func (n *node) plant(columns []*column, metadata map[string]string) {
	for _, c := range columns {
		if c.IsPresence() || !hasSoundPath(c) {
			if c.IsPresence() && n.addPresence(c) {
				continue
			}
			c.Path = []string{nested.Member + c.Name}
		}
		parent, lists := n, 0
		for _, step := range c.Path[:len(c.Path)-1] {
			if isListStep(step) {
				lists++
			}
			parent = parent.child(step, c)
			if parent.column != c {
				c.sibling, c.shared = parent.column, lists
			}
		}
		parent.children = append(parent.children, &node{step: c.Path[len(c.Path)-1], column: c})
	}
	n.completeFiles(metadata)
}

// hasSoundPath reports whether a path from the metadata still describes its field.
func hasSoundPath(c *column) bool {
	members := slices.DeleteFunc(slices.Clone(c.Path), isListStep)
	return strings.Join(members, "") == nested.Member+c.Name && len(c.Path)-len(members) <= len(c.Shape) &&
		!isListStep(c.Path[0]) && !isListStep(c.Path[len(c.Path)-1])
}

// child returns the inner node at a step, which c is the first beneath if it is new.
func (n *node) child(step string, c *column) *node {
	if n.byStep == nil {
		n.byStep = map[string]*node{}
	}
	if n.byStep[step] == nil {
		n.byStep[step] = &node{step: step, column: c}
		n.children = append(n.children, n.byStep[step])
	}
	return n.byStep[step]
}

// addPresence gives a mask to its struct, and reports whether there is one.
func (n *node) addPresence(c *column) bool {
	for _, step := range c.Path[:len(c.Path)-1] {
		if n = n.byStep[step]; n == nil {
			return false
		}
	}
	if c.DType != tensor.Bool || n.column == nil || n.isList() {
		return false
	}
	n.presence = c
	return true
}

// completeFiles gives a struct of a file's bytes and path the one that import left out.
func (n *node) completeFiles(metadata map[string]string) {
	for _, child := range n.children {
		child.completeFiles(metadata)
	}
	if len(n.children) != 1 || n.column == nil {
		return
	}
	if stem, ok := strings.CutSuffix(n.column.Name, ".bytes"); ok && n.children[0].step == ".bytes" && metadata[nested.Key(stem+".path")] != "" {
		n.children = append(n.children, &node{step: ".path", absent: arrow.BinaryTypes.String})
	} else if stem, ok := strings.CutSuffix(n.column.Name, ".path"); ok && n.children[0].step == ".path" && metadata[nested.Key(stem+".bytes")] != "" {
		n.children = slices.Insert(n.children, 0, &node{step: ".bytes", absent: arrow.BinaryTypes.Binary})
	}
}

// layout says how one of the table's columns holds tensors.
type layout struct {
	lists bool // as nested lists, and not with Arrow's tensor type
	hub   HubFeature
}

// arrowField returns the field of a node that is inside depth lists.
func (n *node) arrowField(depth int, l layout) arrow.Field {
	field := arrow.Field{Name: n.name(), Nullable: true, Type: n.absent}
	switch {
	case n.absent != nil:
	case len(n.children) == 0:
		field.Type, field.Metadata = n.column.arrowType(depth, l)
	case n.isList():
		entries := n.children[0].arrowField(depth+1, l).Type
		field.Type = n.column.listOf(entries, depth)
		if pair, ok := entries.(*arrow.StructType); ok && n.children[0].step == nested.Map && pair.NumFields() == 2 {
			field.Type = arrow.MapOf(pair.Field(0).Type, pair.Field(1).Type)
		}
	default:
		var members []arrow.Field
		for _, child := range n.children {
			members = append(members, child.arrowField(depth, l))
		}
		field.Type = arrow.StructOf(members...)
	}
	return field
}

// listOf returns the type of the column's lists at a depth. Parquet's readers fail on
// lists of a fixed size that are null or have no elements.
func (c *column) listOf(entries arrow.DataType, depth int) arrow.DataType {
	if c.Shape[depth] <= 0 || len(c.Nulls) > 0 && c.Nulls[0] <= depth {
		return arrow.ListOf(entries)
	}
	return arrow.FixedSizeListOf(int32(c.Shape[depth]), entries)
}

// arrowType returns the type of the column's dimensions from depth on, and what it cannot say.
func (c *column) arrowType(depth int, l layout) (arrow.DataType, arrow.Metadata) {
	t, metadata := c.values, map[string]string{}
	name, details := l.hub.arrayExtension(c.Field)
	c.flat = !l.lists && depth == 0 && c.IsPlain() && len(c.Shape) > 0 && slices.Min(c.Shape) > 0 && !c.DType.IsVariable()
	switch {
	case c.flat:
		size, _ := tensor.Count(c.Shape) // the schema is valid
		shape, _ := json.Marshal(tensorType{Shape: c.Shape})
		t, name, details = arrow.FixedSizeListOf(int32(size), t), tensorExtension, string(shape)
	case name != "":
		for range c.Shape[depth:] {
			t = arrow.ListOf(t)
		}
	default:
		for inner := len(c.Shape) - 1; inner >= depth; inner-- {
			t = c.listOf(t, inner)
		}
	}
	if name != "" {
		metadata[ipc.ExtensionTypeKeyName], metadata[ipc.ExtensionMetadataKeyName] = name, details
	}
	if c.DType == tensor.BFloat16 || slices.Contains(c.Shape, 0) {
		note, _ := json.Marshal(c.Field)
		metadata[fieldKey] = string(note)
	}
	return t, arrow.MetadataFrom(metadata)
}

// arrayData returns the length entries of type t that are inside depth lists.
func (n *node) arrayData(t arrow.DataType, length, depth int) arrow.ArrayData {
	if n.absent != nil {
		return array.MakeArrayOfNull(memory.DefaultAllocator, t, length).Data()
	}
	c := n.column
	var (
		buffers  []*memory.Buffer
		children []arrow.ArrayData
		nulls    = c.nulls[min(depth, len(c.Shape))]
	)
	offsets := func(ends []int32) *memory.Buffer { return memory.NewBufferBytes(arrow.Int32Traits.CastToBytes(ends)) }
	entries := n // a leaf holds its own lists
	if n.isList() {
		entries = n.children[0]
	}
	switch t := t.(type) {
	case *arrow.StructType:
		for i, child := range n.children {
			children = append(children, child.arrayData(t.Field(i).Type, length, depth))
		}
		nulls = n.nullStructs(length)
	case *arrow.FixedSizeListType:
		children = append(children, entries.arrayData(t.Elem(), length*int(t.Len()), depth+1))
	case arrow.ListLikeType:
		buffers = append(buffers, offsets(c.lists[depth]))
		children = append(children, entries.arrayData(t.Elem(), int(c.lists[depth][length]), depth+1))
	case *arrow.BooleanType:
		bits := make([]byte, (c.count+7)/8)
		for i, b := range c.data {
			bitutil.SetBitTo(bits, i, b != 0)
		}
		buffers = append(buffers, memory.NewBufferBytes(bits))
	case arrow.BinaryDataType:
		buffers = append(buffers, offsets(c.items), memory.NewBufferBytes(c.data))
	default:
		buffers = append(buffers, memory.NewBufferBytes(c.data))
	}
	return array.NewData(t, length, append([]*memory.Buffer{validity(length, nulls)}, buffers...), children, len(nulls), 0)
}

// nullStructs returns which of a struct's entries are null. It panics, for Recover to
// report, if its mask is of another length.
func (n *node) nullStructs(length int) (nulls []int) {
	if n.presence == nil {
		return nil
	}
	if len(n.presence.data) != length {
		panic(fmt.Errorf("the mask %q has %d entries for %d structs", n.presence.Name, len(n.presence.data), length))
	}
	for i, valid := range n.presence.data {
		if valid == 0 {
			nulls = append(nulls, i)
		}
	}
	return nulls
}

// validity returns the bitmap of an array with these nulls, or nil if there are none.
func validity(length int, nulls []int) *memory.Buffer {
	if len(nulls) == 0 {
		return nil
	}
	bits := make([]byte, (length+7)/8)
	bitutil.SetBitsTo(bits, 0, int64(length), true)
	for _, i := range nulls {
		bitutil.ClearBit(bits, i)
	}
	return memory.NewBufferBytes(bits)
}
