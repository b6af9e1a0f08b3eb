package region

func systemLimits() limits {
	l := usualLimits
	l.files = l.mappings // a process may have millions of handles
	return l
}
