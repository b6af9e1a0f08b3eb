package main

import (
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/larderdb/larder/cmd/larder/internal/inspect"
	"github.com/larderdb/larder/internal/sys/printable"
)

// complain writes a message to stderr. Joined errors take a line each.
func (a *app) complain(message string) {
	a.bar.clear()
	for line := range strings.Lines(message) {
		if line = strings.TrimSpace(line); line != "" {
			fmt.Fprintln(a.stderr, "larder:", printable.String(line))
		}
	}
}

// note is complain for what is no failure. It says each thing once.
func (a *app) note(message string) {
	if _, said := a.noted.LoadOrStore(message, true); !said {
		a.complain("note: " + message)
	}
}

// line writes one line to stdout, safe for a terminal.
func (a *app) line(format string, args ...any) error {
	a.bar.clear()
	_, err := fmt.Fprintln(a.stdout, printable.String(fmt.Sprintf(format, args...)))
	return err
}

func (a *app) lines(lines []string) error {
	for _, line := range lines {
		if err := a.line("%s", line); err != nil {
			return err
		}
	}
	return nil
}

func (a *app) json(v any) error {
	a.bar.clear()
	out, err := inspect.JSON(v)
	if err == nil {
		_, err = a.stdout.Write(out)
	}
	return err
}

// table writes rows with their cells lined up.
func (a *app) table(rows ...[]string) error {
	w := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = printable.String(cell)
		}
		fmt.Fprintln(w, strings.Join(row, "\t"))
	}
	return w.Flush()
}

// count returns a number and its noun, as in "1 record" and "2 records".
func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
