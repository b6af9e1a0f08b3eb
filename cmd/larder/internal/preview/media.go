package preview

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"html/template"
	"image/jpeg"
	"image/png"
	"math"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/larderdb/larder/cmd/larder/internal/inspect"
	"github.com/larderdb/larder/format/tensor"
	"github.com/larderdb/larder/reader"
)

func dataURL(kind string, data []byte) template.URL {
	return template.URL("data:" + kind + ";base64," + base64.StdEncoding.EncodeToString(data))
}

var pictureName = regexp.MustCompile(`(?i)image|img|pixel|frame|photo`)

// looksLikePictures is stricter than the contact sheet, which must draw something: an
// embedding of 1,024 floats is no square picture, nor is a list of boxes.
func looksLikePictures(field string, t tensor.Tensor, chosen string) bool {
	const leastSide = 4
	l, ok := inspect.LayoutOf(t.DType(), t.Shape())
	switch {
	case field == chosen || t.DType() == tensor.Bytes:
		return true
	case len(t.Shape()) == 1:
		return t.DType() == tensor.Uint8 || pictureName.MatchString(field)
	}
	return ok && min(l.Height, l.Width) >= leastSide
}

// The longest side of a picture on the page, and of each of several planes, in pixels.
const (
	pagePictureSide = 224
	pagePlaneSide   = 84
)

// encodePictures returns small pictures of a tensor or an image file, or nil if it has
// none. They are always encoded anew, so the browser decodes no record's bytes.
func encodePictures(t tensor.Tensor) (urls []template.URL) {
	images, err := pictures(t)
	if err != nil {
		return nil
	}
	side := pagePictureSide
	if len(images) > 1 {
		side = pagePlaneSide
	}
	for _, img := range images[:min(len(images), mostImages)] {
		var file bytes.Buffer
		kind := "image/png"
		if size := img.Bounds().Size(); size.X == 0 || size.Y == 0 {
			return nil
		} else if longest := max(size.X, size.Y); longest <= side/2 {
			err = png.Encode(&file, img) // the browser enlarges it, pixel by pixel
		} else if small := thumbnail(img, side, false); small.Opaque() {
			kind, err = "image/jpeg", jpeg.Encode(&file, small, &jpeg.Options{Quality: 85})
		} else {
			err = png.Encode(&file, small)
		}
		if err != nil {
			return nil
		}
		urls = append(urls, dataURL(kind, file.Bytes()))
	}
	return urls
}

const (
	// mostSound is the bytes of one clip: ten seconds of speech, or more if compressed.
	// Browsers play a file that is cut short.
	mostSound = 320 << 10
	// leastSamples tells a waveform from a short vector of features.
	leastSamples = 1000
	// usualRate is assumed for samples whose rate nothing states.
	usualRate = 16000
)

var soundName = regexp.MustCompile(`(?i)audio|sound|speech|wav|pcm|voice`)

// soundOf returns a field as a clip that a browser plays, and a line about it, or nothing.
func (p *Page) soundOf(sample reader.Sample, field string) (clip template.URL, about string) {
	t := sample[field]
	if t.DType() == tensor.Bytes && t.Len() == 1 {
		file := t.Item(0)
		if kind := soundFileType(file); kind != "" {
			if about = p.legend.Brief(sample, field); len(file) > mostSound {
				about += "; its start"
			}
			return dataURL(kind, file[:min(len(file), mostSound)]), about
		}
	}
	isSamples := t.DType() == tensor.Int16 || t.DType().IsFloat() && soundName.MatchString(field)
	if !isSamples || len(t.Shape()) != 1 || t.Len() < leastSamples {
		return "", ""
	}
	rate, stated := p.rateOf(sample, field)
	if about = fmt.Sprintf("%v at %d Hz", t, rate); !stated {
		about += ", which is a guess"
	}
	return dataURL("audio/wav", wave(t.Rows(0, min(t.Len(), mostSound/2)), rate)), about
}

func soundFileType(file []byte) string {
	switch kind := http.DetectContentType(file); {
	case kind == "audio/wave":
		return "audio/wav"
	case kind == "application/ogg":
		return "audio/ogg"
	case bytes.HasPrefix(file, []byte("fLaC")):
		return "audio/flac"
	case kind == "audio/mpeg" || bytes.HasPrefix(file, []byte("\xff\xfb")) || bytes.HasPrefix(file, []byte("\xff\xf3")):
		return "audio/mpeg"
	}
	return ""
}

// rateOf looks for a field's sampling rate in the record, and then in the metadata.
func (p *Page) rateOf(sample reader.Sample, field string) (rate int, stated bool) {
	const lowest, highest = 3000, 384000 // what browsers play
	parent := field[:strings.LastIndex(field, ".")+1]
	for _, name := range []string{parent + "sampling_rate", "sampling_rate", "sample_rate"} {
		rate, _ := strconv.ParseFloat(p.legend.Metadata(name), 64)
		if t := sample[name]; t.Len() == 1 && t.DType().Size() > 0 {
			rate = inspect.Floats(t)[0]
		}
		if rate >= lowest && rate <= highest {
			return int(rate), true
		}
	}
	return usualRate, false
}

// wave returns samples as a WAV file of one channel. Floats run from -1 to 1.
func wave(t tensor.Tensor, rate int) []byte {
	data := t.Bytes()
	if t.DType() != tensor.Int16 {
		data = nil
		for _, x := range inspect.Floats(t) {
			data = binary.LittleEndian.AppendUint16(data, uint16(int16(max(-1, min(1, finite(x)))*math.MaxInt16)))
		}
	}
	file, _ := binary.Append(nil, binary.LittleEndian, struct { // all its sizes are fixed
		RIFF             [4]byte
		Size             uint32
		Format           [8]byte
		FormatSize       uint32
		PCM, Channels    uint16
		Rate, ByteRate   uint32
		FrameSize, Depth uint16
		Data             [4]byte
		DataSize         uint32
	}{[4]byte([]byte("RIFF")), uint32(36 + len(data)), [8]byte([]byte("WAVEfmt ")), 16, 1, 1, uint32(rate), uint32(2 * rate), 2, 16, [4]byte([]byte("data")), uint32(len(data))})
	return append(file, data...)
}

// finite returns 0 for NaN and the infinities.
func finite(x float64) float64 {
	if math.IsNaN(x) || math.IsInf(x, 0) {
		return 0
	}
	return x
}

// curveOf draws a vector as a stroke for each stretch, from its lowest value to its highest.
func curveOf(t tensor.Tensor) string {
	const strokes, mostValues = 100, 1 << 20
	values := inspect.Floats(t.Rows(0, min(t.Len(), mostValues)))
	var stretches []span
	all := spanOf(0)
	for stretch := range slices.Chunk(values, (len(values)+strokes-1)/strokes) {
		s := spanOf(0)
		for _, x := range stretch {
			s.take(finite(x))
			all.take(finite(x))
		}
		stretches = append(stretches, s)
	}
	var path strings.Builder
	for i, s := range stretches {
		fmt.Fprintf(&path, "M%.1f %.0fV%.0f", (float64(i)+0.5)*100/float64(len(stretches)), 100-all.place(s.low), 99-all.place(s.high))
	}
	return path.String()
}
