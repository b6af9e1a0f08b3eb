package preview

import (
	"cmp"
	"context"
	"fmt"
	"html/template"
	"slices"
	"strconv"
	"strings"

	"github.com/larderdb/larder/cmd/larder/internal/inspect"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/dataset/episodes"
	"github.com/larderdb/larder/reader"
)

// How much of a record a card shows.
const (
	mostName   = 80
	mostText   = 1500
	mostTurns  = 12
	mostImages = 16 // of one field
)

// card is one record.
type card struct {
	Name, Caption string
	Parts         []part
}

// part is a field of a record, or several that make a chat. It has Text or one of the rest.
type part struct {
	Name, Text string
	Long       bool // the Text gets lines of its own
	// The URLs hold data that this package has encoded, or has recognised as sound.
	Images []template.URL
	Audio  template.URL
	Curve  string // an SVG path
	Turns  []turn
}

type turn struct {
	Role, Text string
	Asks       bool
}

// size returns about how many bytes of the page the part takes.
func (p *part) size() int {
	size := escapedSize(p.Name, p.Text) + len(p.Audio) + len(p.Curve) + markupSize
	for _, url := range p.Images {
		size += len(url) + markupSize
	}
	for _, t := range p.Turns {
		size += escapedSize(t.Role, t.Text) + markupSize
	}
	return size
}

func escapedSize(texts ...string) int { return len(template.HTMLEscapeString(strings.Join(texts, ""))) }

// markupSize is about the bytes of the tags around one thing on a card.
const markupSize = 100

func (p *Page) readSample(ctx context.Context) error {
	if p.ds.Len() == 0 {
		p.Sample = "The dataset has no records yet."
		return nil
	}
	if p.legend.Kind == episodes.Games {
		return p.readGames(ctx)
	}
	defer func() { p.Sample = p.describeChoice(len(p.Cards), "record") }()
	choice := p.opts.Choice
	choice.Limit = cmp.Or(choice.Limit, defaultCount)
	fields := slices.Clone(p.shown)
	for _, named := range []string{p.opts.Field, p.opts.Label} {
		if named != "" && !slices.Contains(fields, named) {
			fields = append(fields, named)
		}
	}
	all := p.legend.WithMasks(fields)
	for b, err := range choice.Batches(ctx, p.ds, all) {
		if err != nil {
			return err
		}
		for i, number := range b.Numbers() {
			c := p.newCard(inspect.Row(b, all, i), number, fields)
			if p.room < 0 && len(p.Cards) > 0 {
				p.note("The sample stops at %d records, to keep the page small.", len(p.Cards))
				return nil
			}
			if p.Cards = append(p.Cards, c); ctx.Err() != nil {
				return ctx.Err()
			}
		}
	}
	return nil
}

func (p *Page) describeChoice(count int, unit string) string {
	if count != 1 {
		unit += "s"
	}
	how := ", at random. --seed picks others."
	if !p.opts.Random {
		how = fmt.Sprintf(", in order from record %d.", p.opts.Start)
	}
	if count == 0 {
		how = "."
	}
	return fmt.Sprintf("%d %s%s%s", count, unit, describeWhere(p.opts.Where), how)
}

// newCard takes the card's size from the page's room.
func (p *Page) newCard(record reader.Record, number int, fields []string) card {
	c, sample := card{Name: inspect.Shorten(cmp.Or(record.Key, "#"+strconv.Itoa(number)), mostName)}, record.Sample
	inChat, hasImage := map[string]bool{}, false
	add := func(shown part) {
		c.Parts, hasImage = append(c.Parts, shown), hasImage || shown.Images != nil
		p.room -= shown.size()
	}
	for _, name := range fields {
		if chat, text := chatOf(sample, name); chat.Turns != nil {
			add(chat)
			inChat[name], inChat[text] = true, true
		}
	}
	for _, name := range fields {
		if !inChat[name] {
			add(p.partOf(sample, name))
		}
	}
	if !hasImage {
		return c
	}

	// Pictures come first, and their label becomes the caption.
	if len(p.Cards) == 0 {
		p.opts.choose(p.legend, sample)
	}
	slices.SortStableFunc(c.Parts, func(a, b part) int { return min(len(b.Images), 1) - min(len(a.Images), 1) })
	if i := slices.IndexFunc(c.Parts, func(each part) bool { return each.Name == p.opts.Label && !each.Long }); i >= 0 {
		c.Caption, c.Parts = caption(p.legend, sample, p.opts.Label), slices.Delete(c.Parts, i, i+1)
	}
	if len(p.Cards) == 0 {
		p.Gallery = len(c.Parts) <= 2 && len(c.Parts[0].Images) == 1 && !c.Parts[len(c.Parts)-1].Long
	}
	return c
}

// chatOf returns the chat whose speakers are in a field, and the field of its texts.
// Importing a list of messages gives such a pair.
func chatOf(sample reader.Sample, field string) (chat part, textField string) {
	for _, members := range [][2]string{{".role", ".content"}, {".from", ".value"}} {
		name, ok := strings.CutSuffix(field, members[0])
		roles, texts := sample[field], sample[name+members[1]]
		if !ok || roles.DType() != tensor.String || texts.DType() != tensor.String || roles.Len() != texts.Len() {
			continue
		}
		chat.Name = inspect.Shorten(name, mostName)
		for i := range min(roles.Len(), mostTurns) {
			role := inspect.Shorten(string(roles.Item(i)), mostName)
			chat.Turns = append(chat.Turns, turn{role, inspect.Shorten(string(texts.Item(i)), mostText), role == "user" || role == "human"})
		}
		if more := roles.Len() - mostTurns; more > 0 {
			chat.Text = fmt.Sprintf("and %d more turns", more)
		}
		return chat, name + members[1]
	}
	return part{}, ""
}

// longText is the length from which a text gets lines of its own.
const longText = 40

// partOf shows a field in the best way that its type, name and content allow.
func (p *Page) partOf(sample reader.Sample, field string) part {
	t, shown := sample[field], part{Name: inspect.Shorten(field, mostName)}
	isVector := len(t.Shape()) == 1 && t.DType().Size() > 0
	switch {
	case p.legend.IsNull(sample, field):
	case t.DType() == tensor.String && len(t.Shape()) == 0:
		shown.Text = inspect.Shorten(string(t.Item(0)), mostText)
		shown.Long = len(shown.Text) > longText
		return shown
	case p.room > 0:
		if shown.Audio, shown.Text = p.soundOf(sample, field); shown.Audio == "" && looksLikePictures(field, t, p.opts.Field) {
			shown.Images = encodePictures(t)
		}
	}
	if isVector && shown.Images == nil && t.Len() > 8 && (t.DType().IsFloat() || shown.Audio != "") {
		shown.Curve = curveOf(t)
	}
	if shown.Text == "" && shown.Images == nil {
		shown.Text = inspect.Shorten(p.legend.Brief(sample, field), mostText)
		shown.Long = len(shown.Text) > longText
	}
	return shown
}
