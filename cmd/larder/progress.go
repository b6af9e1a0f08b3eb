package main

import (
	"io"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/larderdb/larder/internal/sys/printable"
)

func isTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// progress is a bar that shows on a terminal, and nowhere else. It is safe for
// concurrent use.
type progress struct {
	out   io.Writer // nil unless it is a terminal
	mu    sync.Mutex
	bar   *progressbar.ProgressBar
	label string
	total int64
}

func newProgress(stderr io.Writer) *progress {
	if !isTerminal(stderr) || os.Getenv("TERM") == "dumb" {
		return &progress{}
	}
	return &progress{out: stderr}
}

// records returns a function that shows how many records are done.
func (p *progress) records(label string) func(done, total int64) {
	return func(done, total int64) {
		p.show(label, done, total, progressbar.OptionShowIts(), progressbar.OptionSetItsString("records"))
	}
}

// bytes shows how many bytes are done.
func (p *progress) bytes(label string, done, total int64) {
	p.show(label, done, total, progressbar.OptionShowBytes(true))
}

// show draws the bar, or a spinner if total is not above 0.
func (p *progress) show(label string, done, total int64, unit ...progressbar.Option) {
	if p.out == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if total <= 0 {
		total = -1
	}
	if p.bar == nil || label != p.label || total != p.total {
		p.erase()
		p.label, p.total = label, total
		p.bar = progressbar.NewOptions64(total, append(unit,
			progressbar.OptionSetWriter(p.out),
			progressbar.OptionSetDescription(printable.String(label)),
			progressbar.OptionSetWidth(16),
			progressbar.OptionShowCount(),
			progressbar.OptionSetSpinnerChangeInterval(0),
			progressbar.OptionThrottle(100*time.Millisecond))...)
	}
	_ = p.bar.Set64(done) // a bar that cannot be drawn stops no work
}

func (p *progress) clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.erase()
}

func (p *progress) erase() {
	if p.bar != nil {
		_, _ = io.WriteString(p.out, "\r\x1b[K")
		p.bar = nil
	}
}
