package store

// Request is the records that one batch takes from one store.
type Request struct {
	Store   Reader
	Numbers []int
}

// Cold reports whether records have lately had to come from the disk. It is cheap
// enough to call for each batch. While it is true, call [ReadAhead] before lending.
func Cold() bool { return false }

// ReadAhead has the disk start on all the records of a batch at once, and does not
// wait for them. The batch is drawn from a dataset of datasetBytes. It is only a
// hint: whatever is wrong with a record shows when that is read.
func ReadAhead(batch []Request, datasetBytes int64) {}
