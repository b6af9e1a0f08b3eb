package main

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/rivo/uniseg"
	"golang.org/x/term"

	"github.com/larderdb/larder/internal/sys/printable"
)

// Widths in a fitted table, in a terminal's columns.
const (
	columnGap = 2
	// narrowestCell still shows a date, or the dtype and shape of an image.
	narrowestCell = 16
	// widestCell bounds a cell when the output has no width to fit.
	widestCell = 60
)

// width returns how many columns the output has, or 0 if nothing says.
func (a *app) width() int {
	if n, err := strconv.Atoi(os.Getenv("COLUMNS")); err == nil && n > 0 {
		return n
	}
	if n, _, err := term.GetSize(int(os.Stdout.Fd())); err == nil && a.terminal {
		return n
	}
	return 0
}

// fittedTable writes rows, of which the first has the headings, within the output's
// width. It leaves out a column of keys that are all empty.
func (a *app) fittedTable(rows [][]string) error {
	keyless := len(rows[0]) > 1 && rows[0][1] == "key" && !slices.ContainsFunc(rows[1:], func(row []string) bool { return row[1] != "" })
	var widths []int
	for r, row := range rows {
		if keyless {
			row = slices.Delete(row, 1, 2)
		}
		if rows[r] = row; r == 0 {
			widths = make([]int, len(row))
		}
		for c := range row {
			row[c] = printable.String(row[c])
			widths[c] = max(widths[c], uniseg.StringWidth(row[c]))
		}
	}
	widths = fitWidths(widths, a.width())

	a.bar.clear()
	for _, row := range rows {
		var line strings.Builder
		for c, width := range widths {
			cell := clip(row[c], width)
			line.WriteString(cell + strings.Repeat(" ", width-uniseg.StringWidth(cell)+columnGap))
		}
		fmt.Fprintln(a.stdout, strings.TrimRight(line.String(), " "))
	}
	err := a.stdout.Flush()
	if hidden := rows[0][len(widths):]; len(hidden) > 0 && err == nil {
		a.note(fmt.Sprintf("no room for %s, from %q on; --fields chooses", count(len(hidden), "field"), hidden[0]))
	}
	return err
}

// fitWidths drops the last columns until the rest can fit, and then narrows the widest.
func fitWidths(widths []int, room int) []int {
	widest := room
	if room == 0 {
		widest, room = widestCell, math.MaxInt
	}
	needed := func(cell int) (total int) {
		for _, width := range widths {
			total += min(width, cell) + columnGap
		}
		return total - columnGap
	}
	widths = widths[:min(len(widths), max(1, room/columnGap))]
	for len(widths) > 1 && needed(narrowestCell) > room {
		widths = widths[:len(widths)-1]
	}
	for widest > 1 && needed(widest) > room {
		widest--
	}
	for c := range widths {
		widths[c] = min(widths[c], widest)
	}
	return widths
}

// clip cuts text to a width, and marks the cut.
func clip(text string, width int) string {
	if uniseg.StringWidth(text) <= width {
		return text
	}
	end, used := 0, 1
	for characters := uniseg.NewGraphemes(text); characters.Next() && used+characters.Width() <= width; {
		used += characters.Width()
		_, end = characters.Positions()
	}
	return text[:end] + "…"
}
