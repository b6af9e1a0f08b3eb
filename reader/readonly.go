package reader

// ReadOnly keeps a Dataset from making or changing any file beside the data. Without
// it, a reader that finds no index saves one, which makes the next Open faster.
func ReadOnly() Option {
	return func(c *config) { c.SkipSavingIndex = true }
}
