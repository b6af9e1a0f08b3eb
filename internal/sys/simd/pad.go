package simd

// Pad copies rows that lie end to end in src into rows of one width in dst, and sets the rest
// of each to fill. Row i is from offsets[i] up to offsets[i+1], and no longer than width.
func Pad(dst, src []uint32, offsets []int, width int, fill uint32) {
	dst, src = dst[:(len(offsets)-1)*width], src[:offsets[len(offsets)-1]]
	rows := padKernel(dst, src, offsets, width, fill)
	padPlain(dst[rows*width:], src, offsets[rows:], width, fill)
}

func padPlain(dst, src []uint32, offsets []int, width int, fill uint32) {
	for done := copy(dst, []uint32{fill}); done < len(dst); {
		done += copy(dst[done:], dst[:done])
	}
	for row, end := range offsets[1:] {
		copy(dst[row*width:][:width], src[offsets[row]:end])
	}
}
