package writer

import (
	"github.com/larderdb/larder/internal/dataset/direct"
	"github.com/larderdb/larder/internal/store"
)

func init() {
	direct.Store = func(writer any) (store.Writer, bool) {
		w := writer.(*Writer)
		p := w.settled.Load()
		return w.store, p != nil && p.encoding == 0 && len(p.precision) == 0
	}
}
