package base

import "sync/atomic"

// Stripes is how many copies of a hot counter there are, each on its own cache
// line, so that readers on different cores do not write to the same one.
const Stripes = 32

// Stripe picks one copy of a striped counter.
type Stripe uint8

var lastStripe atomic.Uint32

// NextStripe deals out the stripes in turn. Pooled objects keep the one they get,
// and a sync.Pool keeps them on one processor.
func NextStripe() Stripe { return Stripe(lastStripe.Add(1) % Stripes) }
