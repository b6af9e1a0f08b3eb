// Package preview shows a dataset as a contact sheet of images or board planes, or as
// one self-contained page.
package preview

import (
	"errors"
	"fmt"
	"image"
	"image/color"
	"math"
	"strconv"

	"golang.org/x/image/draw"
	"golang.org/x/image/font"
	"golang.org/x/image/font/gofont/goregular"
	"golang.org/x/image/font/opentype"
	"golang.org/x/image/math/fixed"

	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/internal/sys/printable"
)

// Measures of a sheet, in pixels.
const (
	imageSide  = 112
	planeSide  = 72
	gap        = 8
	lineHeight = 15
	sheetWidth = 1400 // what the rows of planes wrap at
)

var (
	paper = image.NewUniform(color.Gray{Y: 0xf2})
	ink   = image.NewUniform(color.Gray{Y: 0x10})
	faint = image.NewUniform(color.Gray{Y: 0x68})
	frame = image.NewUniform(color.NRGBA{0x2f, 0x6f, 0xb5, 0xff})
	rule  = image.NewUniform(color.NRGBA{0x80, 0x80, 0x80, 0x70})
)

// sheet collects thumbnails, so that it never holds a large image for long.
type sheet struct {
	title string
	cells []cell
}

// cell is one record: an image, or several planes.
type cell struct {
	thumbnails  []image.Image
	name, label string
}

func (s *sheet) add(t tensor.Tensor, name, label string) error {
	images, err := pictures(t)
	if err != nil {
		return err
	}
	side := imageSide
	if len(images) > 1 {
		side = planeSide
	}
	for i, img := range images {
		images[i] = thumbnail(img, side, len(images) > 1 || t.DType() == tensor.Bool)
	}
	s.cells = append(s.cells, cell{images, name, label})
	return nil
}

// thumbnail fits img into a square. It enlarges by a whole factor, so that every
// pixel is as big as the next, and can rule the squares of a board.
func thumbnail(img image.Image, side int, board bool) *image.RGBA {
	size := img.Bounds().Size()
	longest := max(size.X, size.Y)
	if longest > side {
		out := image.NewRGBA(image.Rect(0, 0, max(1, size.X*side/longest), max(1, size.Y*side/longest)))
		draw.BiLinear.Scale(out, out.Rect, img, img.Bounds(), draw.Src, nil)
		return out
	}
	zoom := side / longest
	out := image.NewRGBA(image.Rectangle{Max: size.Mul(zoom)})
	draw.NearestNeighbor.Scale(out, out.Rect, img, img.Bounds(), draw.Src, nil)
	for at := zoom; board && zoom > 4 && at < longest*zoom; at += zoom {
		draw.Draw(out, image.Rect(at, 0, at+1, side), rule, image.Point{}, draw.Over)
		draw.Draw(out, image.Rect(0, at, side, at+1), rule, image.Point{}, draw.Over)
	}
	return out
}

func (s *sheet) draw() (image.Image, error) {
	planes := 0
	for _, c := range s.cells {
		planes = max(planes, len(c.thumbnails))
	}
	if planes == 0 {
		return nil, errors.New("the tensors have no elements")
	}
	// A cell is a grid of thumbnails with two lines of text below them.
	across := min(planes, sheetWidth/(planeSide+gap))
	tile := image.Pt(imageSide, imageSide)
	if planes > 1 {
		tile = image.Pt(planeSide+gap, planeSide+lineHeight)
	}
	pictureHeight := (planes + across - 1) / across * tile.Y
	step := image.Pt(across*tile.X+gap, pictureHeight+2*lineHeight+gap)
	if planes > 1 {
		step.X += gap
	}
	columns := max(1, min(sheetWidth/step.X, int(math.Ceil(math.Sqrt(float64(len(s.cells)))))))
	origin := image.Pt(gap, lineHeight+2*gap)
	size := origin.Add(image.Pt(max(columns*step.X, 3*imageSide), (len(s.cells)+columns-1)/columns*step.Y))
	if size.X*size.Y > maxPixels {
		return nil, fmt.Errorf("the sheet would be %d by %d pixels; lower --count", size.X, size.Y)
	}
	c, err := newCanvas(size)
	if err != nil {
		return nil, err
	}
	c.text(s.title, image.Pt(gap, gap), size.X-2*gap, ink)
	for i, cell := range s.cells {
		corner := origin.Add(image.Pt(i%columns*step.X, i/columns*step.Y))
		for p, img := range cell.thumbnails {
			at := corner.Add(image.Pt(p%across*tile.X, p/across*tile.Y))
			if planes > 1 {
				c.text(strconv.Itoa(p), at, planeSide, faint)
				at.Y += lineHeight
			}
			c.picture(img, at)
		}
		corner.Y += pictureHeight
		if cell.label != "" {
			c.text(cell.label, corner, step.X-gap, ink)
			corner.Y += lineHeight
		}
		c.text(cell.name, corner, step.X-gap, faint)
	}
	return c.img, nil
}

type canvas struct {
	img  *image.RGBA
	face font.Face
}

func newCanvas(size image.Point) (canvas, error) {
	typeface, err := opentype.Parse(goregular.TTF)
	if err != nil {
		return canvas{}, err
	}
	face, err := opentype.NewFace(typeface, &opentype.FaceOptions{Size: 12, DPI: 72, Hinting: font.HintingFull})
	img := image.NewRGBA(image.Rectangle{Max: size})
	draw.Draw(img, img.Rect, paper, image.Point{}, draw.Src)
	return canvas{img, face}, err
}

// picture draws img in a frame, without which its white edges would be lost in the paper.
func (c canvas) picture(img image.Image, at image.Point) {
	place := img.Bounds().Add(at)
	draw.Draw(c.img, place.Inset(-1), frame, image.Point{}, draw.Src)
	draw.Draw(c.img, place, paper, image.Point{}, draw.Src)
	draw.Draw(c.img, place, img, image.Point{}, draw.Over)
}

// text writes one line with its top left corner at a point. If it is too wide
// its middle goes, since keys tend to differ at their ends.
func (c canvas) text(s string, at image.Point, width int, colour image.Image) {
	s = printable.String(s)
	runes := []rune(s)
	for keep := min(len(runes), width) / 2; keep > 0 && font.MeasureString(c.face, s).Ceil() > width; keep-- {
		s = string(runes[:keep]) + "…" + string(runes[len(runes)-keep:])
	}
	d := font.Drawer{Dst: c.img, Src: colour, Face: c.face, Dot: fixed.P(at.X, at.Y+lineHeight-3)}
	d.DrawString(s)
}
