package shards

import (
	"context"
	"slices"
	"sort"
	"time"

	"github.com/larderdb/larder/internal/dataset/ledger"
)

// fullListingEvery is how long a removal that no ledger records, such as by a bucket's
// lifecycle rule, can go unseen by a reader that does not need the shard.
const fullListingEvery = time.Minute

// knownObjects is an earlier listing of a prefix. Objects never change, a writer's new ones
// sort after its old, and edits show in the ledger. So until an edit commits, the
// next listing can leap over each writer's known shards.
type knownObjects struct {
	files []File
	// changes is that of the ledger that went with them.
	changes int
	// complete is when the last listing that leapt over nothing began.
	complete time.Time
}

// Forget makes the next listing trust nothing that an earlier one saw.
func (f *Folder) Forget() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.known = knownObjects{}
}

// currentObjects is stableFiles for a whole prefix, in as few requests as it can.
func (f *Folder) currentObjects(ctx context.Context) (files []File, l ledger.Ledger, err error) {
	f.mu.Lock()
	known := f.known
	f.mu.Unlock()
	trusted := f.Incremental && time.Since(known.complete) < fullListingEvery
	if trusted {
		if files, err = f.relist(ctx, known.files); err == nil {
			l, err = f.Ledger(ctx)
		}
		trusted = l.Changes == known.changes
	}
	if err == nil && !trusted {
		known.complete = time.Now()
		files, l, err = f.stableFiles(ctx, "")
	}
	if err != nil {
		return nil, l, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.known = knownObjects{files: files, changes: l.Changes, complete: known.complete}
	return files, l, nil
}

// relist lists a prefix in about one request for each writer, and one for each page of
// what is new. It needs no more than a whole listing does.
func (f *Folder) relist(ctx context.Context, known []File) (files []File, err error) {
	for after, done := "", false; !done; {
		done = true
		for page, err := range f.driver.List(ctx, f.Path, Range{After: after}) {
			if err != nil {
				return nil, err
			}
			files = append(files, page.Files...)
			if !page.More || len(page.Files) == 0 {
				continue
			}
			// The writer's last known file stays to be listed, which shows that it is still there.
			if skipped := restOfWriter(known, files); len(skipped) > 1 {
				skipped = skipped[:len(skipped)-1]
				files = append(files, skipped...)
				after = skipped[len(skipped)-1].Name
				done = false
				break
			}
		}
	}
	return files, nil
}

// restOfWriter returns the known files that follow the last one listed and belong to the
// same writer. It returns none if the listing shows that some of the writer's have gone.
func restOfWriter(known, listed []File) []File {
	last := listed[len(listed)-1]
	writer := writerOf(last.Name)
	at := sort.Search(len(known), func(i int) bool { return known[i].Name >= last.Name })
	if writer == "" || at == len(known) || known[at] != last {
		return nil
	}
	start, end := at, at+1
	for start > 0 && writerOf(known[start-1].Name) == writer {
		start--
	}
	for end < len(known) && writerOf(known[end].Name) == writer {
		end++
	}
	seen := known[start : at+1]
	if len(seen) > len(listed) || !slices.Equal(seen, listed[len(listed)-len(seen):]) {
		return nil
	}
	return known[at+1 : end]
}
