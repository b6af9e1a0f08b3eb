package ledger

import (
	"encoding/json"

	"github.com/larderdb/larder/kv"
)

// PreviousKey is the key of the reserved record that holds a shard's [Previous].
const PreviousKey = kv.ReservedPrefix + "previous"

// Previous says how many records a rolling writer's last shard had when it was closed. It
// proves that a copy of that shard is whole.
type Previous struct {
	ID      string `json:"id"`
	Records int    `json:"records"`
}

// Record returns the record that holds p.
func (p Previous) Record() kv.Record {
	value, _ := json.Marshal(p) // its types cannot fail
	return kv.Record{Key: []byte(PreviousKey), Value: value}
}
