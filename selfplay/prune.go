package selfplay

import (
	"context"

	"github.com/larderdb/larder/edit"
)

// Prune removes the shards of a folder that hold none of its newest keep records
// and that no writer has open, and returns their paths. It is [edit.Prune] with
// [edit.Keep] and [edit.Force], so it removes files of any name.
func Prune(ctx context.Context, folder string, keep int) (removed []string, err error) {
	result, err := edit.Prune(ctx, folder, edit.Keep(keep), edit.Force())
	return result.Retired, err
}
