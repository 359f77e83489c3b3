// Package shop is a small real HTTP service for the demo and the tests. It counts
// effects, and on purpose does not deduplicate refunds: each request that reaches
// it moves money.
package shop

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync"
)

// Price is what every order cost, in cents. Orders from 1000 up exist.
const Price = 5000

// Refund is one effect.
type Refund struct {
	ID     string `json:"id"`
	Order  int64  `json:"order"`
	Cents  int64  `json:"cents"`
	Voided bool   `json:"voided,omitempty"`
	// Key is the request's Idempotency-Key, which only lookups use.
	Key string `json:"-"`
}

// Shop is an http.Handler:
//
//	GET    /orders/{order}   the order, with what has been refunded
//	POST   /refunds          refund {order, cents}
//	GET    /refunds/{key}    the refund with that Idempotency-Key, or 404
//	DELETE /refunds/{id}     void a refund
type Shop struct {
	mux *http.ServeMux

	mu        sync.Mutex
	refunds   []Refund
	intercept Interceptor
}

// Interceptor stands between a request and the shop, to inject faults.
type Interceptor func(w http.ResponseWriter, r *http.Request, shop http.Handler)

// New returns a shop with no refunds.
func New() *Shop {
	s := &Shop{mux: http.NewServeMux()}
	for pattern, handle := range map[string]func(*http.Request) (int, any){
		"GET /orders/{order}": s.order, "POST /refunds": s.refund, "GET /refunds/{key}": s.find, "DELETE /refunds/{id}": s.void,
	} {
		s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			status, body := handle(r)
			if problem, ok := body.(string); ok {
				body = map[string]string{"error": problem}
			}
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(status)
			_ = json.NewEncoder(w).Encode(body) // The client may have gone.
		})
	}
	return s
}

// Intercept sets the interceptor, or with nil removes it.
func (s *Shop) Intercept(intercept Interceptor) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.intercept = intercept
}

// Refunds lists every refund that was made, voided ones too.
func (s *Shop) Refunds() []Refund {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.refunds)
}

func (s *Shop) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	intercept := s.intercept
	s.mu.Unlock()
	if intercept != nil {
		intercept(w, r, s.mux)
	} else {
		s.mux.ServeHTTP(w, r)
	}
}

func (s *Shop) order(r *http.Request) (int, any) {
	order, err := strconv.ParseInt(r.PathValue("order"), 10, 64)
	if err != nil || order < 1000 {
		return http.StatusNotFound, "no such order"
	}
	var refunded int64
	for _, refund := range s.Refunds() {
		if refund.Order == order && !refund.Voided {
			refunded += refund.Cents
		}
	}
	return http.StatusOK, struct {
		Order    int64  `json:"order"`
		Item     string `json:"item"`
		Paid     int64  `json:"paid_cents"`
		Refunded int64  `json:"refunded_cents"`
	}{order, "kettle", Price, refunded}
}

func (s *Shop) refund(r *http.Request) (int, any) {
	var refund Refund
	switch err := json.NewDecoder(r.Body).Decode(&refund); {
	case err != nil || refund.Cents <= 0:
		return http.StatusUnprocessableEntity, "a refund needs an order and a positive number of cents"
	case refund.Order < 1000:
		return http.StatusNotFound, "no such order"
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	refund.ID, refund.Key, refund.Voided = fmt.Sprintf("re_%d", len(s.refunds)+1), r.Header.Get("Idempotency-Key"), false
	s.refunds = append(s.refunds, refund)
	return http.StatusCreated, refund
}

func (s *Shop) find(r *http.Request) (int, any) {
	return s.with(func(refund Refund) bool { return refund.Key == r.PathValue("key") }, func(*Refund) {})
}

func (s *Shop) void(r *http.Request) (int, any) {
	return s.with(func(refund Refund) bool { return refund.ID == r.PathValue("id") }, func(refund *Refund) { refund.Voided = true })
}

func (s *Shop) with(match func(Refund) bool, change func(*Refund)) (int, any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	at := slices.IndexFunc(s.refunds, match)
	if at < 0 {
		return http.StatusNotFound, "no such refund"
	}
	change(&s.refunds[at])
	return http.StatusOK, s.refunds[at]
}
