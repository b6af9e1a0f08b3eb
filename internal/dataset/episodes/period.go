package episodes

import "time"

// Period is the time over which some episodes were appended. The zero value has none.
type Period struct {
	// First and Last are the times of the oldest and the newest.
	First, Last time.Time
	count       int
}

// Add takes in an episode.
func (p *Period) Add(h Header) {
	at := time.Unix(0, h.Time).UTC()
	if p.count == 0 || at.Before(p.First) {
		p.First = at
	}
	if p.count == 0 || at.After(p.Last) {
		p.Last = at
	}
	p.count++
}

// PerHour returns the rate at which episodes followed the first, or 0 if no time passed.
func (p *Period) PerHour() float64 {
	if hours := p.Last.Sub(p.First).Hours(); hours > 0 {
		return float64(p.count-1) / hours
	}
	return 0
}
