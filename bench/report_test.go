package bench

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/larderdb/larder/bench/internal/peer"
)

// row is how a contender did: its median, lowest and highest rate, and its runner's sizes.
type row struct {
	name            string
	rate, low, high float64
	size, data      float64
	allocations     float64
}

type result struct {
	name, about, unit string
	rows              []row
}

type results []result

func (rs results) row(race, name string) (row, bool) {
	for _, r := range slices.Backward(rs) {
		if i := slices.IndexFunc(r.rows, func(r row) bool { return r.name == name }); r.name == race && i >= 0 {
			return r.rows[i], true
		}
	}
	return row{}, false
}

// target is a bound on a figure of one contender, or of one against another.
type target struct {
	what, race string
	contenders []string
	figure     func(rows []row) float64
	bound      float64
	atMost     bool
}

func faster(what, race, ours, theirs string, times float64) target {
	return target{what, race, []string{ours, theirs}, func(r []row) float64 { return r[0].rate / r[1].rate }, times, false}
}

func smaller(what, race, ours string, bytes float64) target {
	return target{what, race, []string{ours}, func(r []row) float64 { return r[0].data }, bytes, true}
}

var targets = []target{
	faster("level 0, shuffled, × LMDB", "Shuffled/images", "level 0", lmdb, 4),
	faster("level 0, shuffled, × the flat file", "Shuffled/images", "level 0", flat, 0.7),
	faster("level 0, shuffled, two cores × one", "Shuffled/images", "level 0, two cores", "level 0", 1.6),
	faster("level 0, records of 110 kB, × LMDB", "Shuffled/pictures", "level 0", lmdb, 0.9),
	faster("level 0, records of 600 kB, × LMDB", "Shuffled/tensors", "level 0", lmdb, 0.9),
	faster("beyond memory, one store, × LMDB", "Beyond/shuffled", "level 0, no keys", peer.RandomLMDB.Name, 3),
	faster("beyond memory, 426 shards, × LMDB", "Beyond/shuffled", "426 shards", peer.RandomLMDB.Name, 3),
	faster("level 0, one value by key, × LMDB", "Lookup/images", "kv Get", lmdb, 1.5),
	faster("level 0, one sample by key, × LMDB", "Lookup/images", "Dataset.Get", lmdb, 1.5),
	faster("level 0, a batch by key, × LMDB", "Lookup/images", "Dataset.Lookup", lmdb, 3),
	faster("level 0, durable writes, one commit, × LMDB", "Write/bulk", "level 0", lmdb, 1),
	faster("level 0, durable writes, a commit in 10,000, × LMDB", "Write/images", "level 0", lmdb, 1),
	faster("level 1, images, shuffled, × LMDB", "Shuffled/images", "level 1, no keys", lmdb, 3),
	{"level 1, images, disk with index, × LMDB", "Shuffled/images", []string{"level 1, no keys", lmdb}, func(r []row) float64 { return r[0].size / r[1].size }, 0.65, true},
	smaller("level 1, chess, bytes a position", "Levels/chess", "level 1", 240),
	faster("level 1, chess, shuffled, × LMDB", "Shuffled/chess", "level 1", lmdb, 1),
	smaller("level 9, images, bytes each", "Levels/images", "level 9, no keys", 25.5e6/60_000),
	smaller("level 9, chess, bytes a position", "Levels/chess", "level 9", 155),
	faster("level 9, images, decoding, × zstd", "Decode/images", "level 9", "zstd", 0.5),
	faster("level 9, chess, decoding, × zstd", "Decode/chess", "level 9", "zstd", 0.5),
	faster("level 9, images, encoding, × zstd with a dictionary", "Encode/images", "level 9", "zstd with a dictionary", 3),
	faster("level 9, chess, encoding, × zstd with a dictionary", "Encode/chess", "level 9", "zstd with a dictionary", 3),
	faster("delta decoding, 8-bit, × a plain loop", "Decode/delta", "delta, uint8", "plain loop, uint8", 5),
	faster("delta decoding, 16-bit, × a plain loop", "Decode/delta", "delta, uint16", "plain loop, uint16", 3),
	faster("delta decoding, 32-bit, × a plain loop", "Decode/delta", "delta, uint32", "plain loop, uint32", 2),
	faster("opening 6,000,000 records, × 60,000", "Open/counters", "level 0, large", "level 0, small", 0.5),
	faster("self-play ingest, a flush a game, × bbolt", "SelfPlay/ingest-1", "selfplay", "bbolt", 2),
	faster("self-play ingest, a flush in 16 games, × bbolt", "SelfPlay/ingest-16", "selfplay", "bbolt", 2),
	faster("self-play sampling, × bbolt", "SelfPlay/sample", "packed", "bbolt", 2),
}

// report returns Markdown: a table for each race, and one of the targets that those settle.
func (rs results) report() string {
	var out strings.Builder
	for _, r := range rs {
		fmt.Fprintf(&out, "\n%s: %s\n\n| | %s/s | lowest to highest | × %s | bytes each | allocations each |\n|---|--:|--:|--:|--:|--:|\n", r.name, r.about, r.unit, r.rows[0].name)
		for _, row := range r.rows {
			fmt.Fprintf(&out, "| %s | %s | %s to %s | %s | %s | %.2f |\n",
				row.name, scaled(row.rate), scaled(row.low), scaled(row.high), thousands(row.rate/r.rows[0].rate), thousands(row.size), row.allocations)
		}
	}
	out.WriteString("\n| target | wanted | measured | |\n|---|--:|--:|---|\n")
	for _, t := range targets {
		var rows []row
		for _, name := range t.contenders {
			if row, ok := rs.row(t.race, name); ok {
				rows = append(rows, row)
			}
		}
		if len(rows) < len(t.contenders) {
			continue
		}
		figure, sign, verdict := t.figure(rows), "≥", "met"
		if t.atMost {
			sign = "≤"
		}
		if t.atMost && figure > t.bound || !t.atMost && figure < t.bound {
			verdict = "missed"
		}
		fmt.Fprintf(&out, "| %s | %s %.3g | %s | %s |\n", t.what, sign, t.bound, thousands(figure), verdict)
	}
	return out.String()
}

// thousands returns x to three digits or the nearest whole number, and nothing for 0.
func thousands(x float64) string {
	switch n := int(math.Round(x)); {
	case x == 0:
		return ""
	case n < 100 && x != float64(n):
		return fmt.Sprintf("%#.3g", x)
	case n < 1000:
		return fmt.Sprint(n)
	default:
		digits := fmt.Sprint(n)
		for i := len(digits) - 3; i > 0; i -= 3 {
			digits = digits[:i] + "," + digits[i:]
		}
		return digits
	}
}

func scaled(x float64) string {
	for i, prefix := range []string{"G", "M", "k"} {
		if unit := math.Pow(1000, float64(3-i)); x >= unit {
			return thousands(x/unit) + " " + prefix
		}
	}
	return thousands(x)
}
