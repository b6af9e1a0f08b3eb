package preview

import (
	"cmp"
	"context"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/larderdb/larder/cmd/larder/internal/inspect"
	"github.com/larderdb/larder/cmd/larder/internal/stats"
	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/internal/sys/printable"
	"github.com/larderdb/larder/reader"
)

// What bounds a page, whatever the dataset.
const (
	// sampledRecords give the distributions. More would not change a plot.
	sampledRecords = 20_000
	mostFields     = 100
	mostMetadata   = 40
	// mostContent is the bytes of text, pictures, sound and games.
	mostContent = 8 << 20
)

// PartTime is how long each of a page's three parts may read. Tests change it.
var PartTime = 8 * time.Second

// Page is what the page shows. All its text is escaped when it is written.
type Page struct {
	Title string
	Facts []entry
	// Notes say what the page leaves out.
	Notes []string

	Fields        []fieldRow
	Distributions string // says what they are of
	Plots         []plot
	Metadata      []entry

	Sample string // says how it was chosen
	Cards  []card
	// Gallery is set if the cards are mostly a picture, and so can be narrow.
	Gallery bool

	Run     []plot
	RunText string
	Games   *gameSet

	ds     *reader.Dataset
	legend *inspect.Legend
	opts   Options
	shown  []string
	room   int // what is left of mostContent
}

type entry struct{ Name, Value string }

type fieldRow struct {
	Name, Type, Codec                 string
	Min, Max, Mean, Std, Gaps, Stored string
	Channel                           bool
}

// NewPage reads what a page needs. If a server does not answer in time, it closes ds.
func NewPage(ctx context.Context, ds *reader.Dataset, opts Options) (*Page, error) {
	info := ds.Info()
	p := &Page{Title: path.Base(filepath.ToSlash(info.Path)), ds: ds, legend: inspect.NewLegend(ds), opts: opts, room: mostContent}
	if err := opts.check(p.legend.Schema.Names()); err != nil {
		return nil, err
	}
	if p.shown = p.legend.Shown(); len(p.shown) > mostFields {
		p.note("Only the first %d of %d fields are shown.", mostFields, len(p.shown))
		p.shown = p.shown[:mostFields]
	}
	p.describe(info)

	// Each part keeps what it has when its time is up. Only closing the dataset ends a
	// read that is under way, and that ends the later parts too.
	for _, part := range []struct {
		what string
		read func(context.Context) error
	}{{"the sample", p.readSample}, {"the distributions", p.readFields}, {"the run", p.readRun}} {
		limited, cancel := context.WithTimeout(ctx, PartTime)
		stuck := time.AfterFunc(2*PartTime, func() { _ = ds.Close() })
		err := part.read(limited)
		late := limited.Err() != nil
		cancel()
		closed := !stuck.Stop()
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case closed:
			p.note("The dataset stopped answering while %s was read, so the page is incomplete.", part.what)
			return p, nil
		case err != nil && late:
			p.note("Reading for %s stopped after %v.", part.what, PartTime)
		case err != nil:
			return nil, err
		}
	}
	return p, nil
}

func (p *Page) note(format string, args ...any) {
	p.Notes = append(p.Notes, fmt.Sprintf(format, args...))
}

// describe fills in what needs no record.
func (p *Page) describe(info reader.Info) {
	p.Facts = []entry{{"records", humanize.Comma(int64(p.ds.Len()))}, {"on disk", printable.Size(info.Bytes)}}
	if produced := p.ds.Produced(); produced > p.ds.Len() {
		p.Facts = append(p.Facts, entry{"ever appended", humanize.Comma(int64(produced))})
	}
	if shards := len(p.ds.Shards()); shards > 1 {
		p.Facts = append(p.Facts, entry{"shards", humanize.Comma(int64(shards))})
	}
	if p.legend.Kind == episodes.Games {
		p.Facts = append(p.Facts, entry{"game", inspect.Shorten(p.legend.Game.Name, mostName)})
	}
	for _, name := range p.shown {
		f := p.legend.Schema[p.legend.Schema.Index(name)]
		codec := cmp.Or(inspect.Shorten(strings.Join(info.Codecs[name], ", "), mostName), "raw")
		p.Fields = append(p.Fields, fieldRow{Name: inspect.Shorten(name, mostName), Type: inspect.TypeOf(f), Codec: codec})
	}
	metadata := p.ds.Metadata()
	for _, name := range slices.Sorted(maps.Keys(metadata))[:min(len(metadata), mostMetadata)] {
		p.Metadata = append(p.Metadata, entry{inspect.Shorten(name, mostName), inspect.Shorten(metadata[name], mostText)})
	}
}

func (p *Page) readFields(ctx context.Context) error {
	if p.ds.Len() == 0 {
		return nil
	}
	choice := inspect.Choice{Where: p.opts.Where, Random: true, Seed: p.opts.Seed, Limit: sampledRecords}
	report, err := stats.Collect(ctx, p.ds, p.legend, choice, p.shown)
	p.Distributions = fmt.Sprintf("From %s records%s.", humanize.Comma(int64(report.Records)), describeWhere(choice.Where))
	if err != nil || report.Records == sampledRecords && report.Total > sampledRecords {
		p.Distributions = "From a random " + strings.TrimPrefix(p.Distributions, "From ") + " The command larder stats reads them all."
	}

	rows := p.Fields
	p.Fields = nil
	for i, f := range report.Fields {
		row := rows[i]
		row.Stored = fmt.Sprintf("%.1f%%", 100*f.Share)
		if p.holdsQuantities(f.Name) {
			row.setNumbers(f.Numbers, f.Nulls, func(digits string) string { return p.legend.Time(f.Name, digits) })
		}
		p.Fields = append(p.Fields, row)
		for c, channel := range f.Channels[:min(len(f.Channels), mostFields)] {
			row := fieldRow{Name: inspect.Shorten(cmp.Or(channel.Channel, fmt.Sprint("channel ", c)), mostName), Channel: true}
			row.setNumbers(&channel, 0, func(string) string { return "" })
			p.Fields = append(p.Fields, row)
		}
		p.Plots = append(p.Plots, p.plotsOf(f)...)
	}
	return err
}

func (r *fieldRow) setNumbers(n *stats.Numbers, nulls int, asTime func(string) string) {
	var gaps []string
	if nulls > 0 {
		gaps = append(gaps, humanize.Comma(int64(nulls))+" null")
	}
	if n != nil {
		r.Min, r.Max = cmp.Or(asTime(string(n.Min)), stats.Short(n.Min)), cmp.Or(asTime(string(n.Max)), stats.Short(n.Max))
		if asTime("0") == "" {
			r.Mean, r.Std = stats.Short(n.Mean), stats.Short(n.Std)
		}
		if n.NaNs > 0 {
			gaps = append(gaps, humanize.Comma(n.NaNs)+" NaN")
		}
		if n.Infs > 0 {
			gaps = append(gaps, humanize.Comma(n.Infs)+" infinite")
		}
	}
	r.Gaps = strings.Join(gaps, ", ")
}

//go:embed assets
var assets embed.FS

var pageTemplate = template.Must(template.ParseFS(assets, "assets/page.html"))

// Write writes the page. Its policy lets the browser run only the page's own script,
// and fetch nothing.
func (p *Page) Write(w io.Writer) error {
	style, styleErr := assets.ReadFile("assets/page.css")
	script, scriptErr := assets.ReadFile("assets/page.js")
	if err := cmp.Or(styleErr, scriptErr); err != nil {
		return err
	}
	// A browser hashes the script after it has made its line ends alike.
	text := strings.ReplaceAll(string(script), "\r\n", "\n")
	hash := sha256.Sum256([]byte(text))
	return pageTemplate.Execute(w, struct {
		*Page
		Style      template.CSS
		Script     template.JS
		ScriptHash string
	}{p, template.CSS(style), template.JS(text), base64.StdEncoding.EncodeToString(hash[:])})
}
