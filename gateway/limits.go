package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/time/rate"

	"github.com/onceward/onceward/gateway/internal/rest"
)

// Limits bounds what callers may ask of one gateway process.
type Limits struct {
	// Message is the size in bytes of a body that holds a message. Zero means 16 MiB.
	// Any other body may have 1 MiB.
	Message int64
	// Rate is how many requests a second one person may keep up, and Burst how many they
	// may make at once. Zero means 100, and twenty seconds' worth.
	Rate, Burst int
	// Streams is how many streams may be open, and StreamsPerPerson how many of them one
	// person may hold. Zero means 4,096 and 1,024.
	Streams, StreamsPerPerson int
}

const (
	// Requests with no valid credential are counted by address.
	strangerRate, strangerBurst = 5, 100
	// remembered is how many people, and how many addresses, have their rate tracked.
	remembered = 1 << 14
)

// quota enforces Limits.
type quota struct {
	Limits
	people, addresses *lru.Cache[string, *rate.Limiter]

	mu      sync.Mutex
	streams map[string]int
	total   int
}

func newQuota(l Limits) (*quota, error) {
	if l.Message < 0 || min(l.Rate, l.Burst, l.Streams, l.StreamsPerPerson) < 0 {
		return nil, errors.New("a limit cannot be negative")
	}
	l.Message, l.Rate = cmp.Or(l.Message, 16<<20), cmp.Or(l.Rate, 100)
	l.Burst, l.Streams, l.StreamsPerPerson = cmp.Or(l.Burst, 20*l.Rate), cmp.Or(l.Streams, 4096), cmp.Or(l.StreamsPerPerson, 1024)
	people, peopleErr := lru.New[string, *rate.Limiter](remembered)
	addresses, addressesErr := lru.New[string, *rate.Limiter](remembered)
	return &quota{Limits: l, people: people, addresses: addresses, streams: map[string]int{}}, errors.Join(peopleErr, addressesErr)
}

func (q *quota) request(person string) error { return q.spend(q.people, person, q.Rate, q.Burst) }

func (q *quota) stranger(address string) error {
	return q.spend(q.addresses, address, strangerRate, strangerBurst)
}

func (q *quota) spend(limiters *lru.Cache[string, *rate.Limiter], key string, perSecond, burst int) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	limiter, ok := limiters.Get(key)
	if !ok {
		limiter = rate.NewLimiter(rate.Limit(perSecond), burst)
		limiters.Add(key, limiter)
	}
	if !limiter.Allow() {
		return tooMany("more than %d requests a second; try again shortly", perSecond)
	}
	return nil
}

func (q *quota) openStream(person string) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.streams[person] >= q.StreamsPerPerson:
		return tooMany("you have %d streams open; close one", q.StreamsPerPerson)
	case q.total >= q.Streams:
		return tooMany("the gateway has no room for another stream; try again later")
	}
	q.streams[person]++
	q.total++
	return nil
}

func (q *quota) closeStream(person string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.total--
	if q.streams[person]--; q.streams[person] == 0 {
		delete(q.streams, person)
	}
}

func tooMany(format string, args ...any) error {
	return rest.NewProblem(http.StatusTooManyRequests, fmt.Sprintf(format, args...))
}
