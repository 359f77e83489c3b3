package shop

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"

	"github.com/onceward/onceward/message"
	"github.com/onceward/onceward/models"
	"github.com/onceward/onceward/models/scripted"
)

var orderNumber = regexp.MustCompile(`[1-9]\d*`)

// Clerk is a scripted stand-in for a model. It looks up the order that the user
// names, refunds what is left of it, and reports what the tools said.
var Clerk = models.Func(func(_ context.Context, request models.Request) (models.Reply, error) {
	return clerk(request.Messages)(request)
})

func clerk(messages []message.Message) scripted.Step {
	last := messages[len(messages)-1]
	result := last.Result()
	if result == nil {
		numbers := orderNumber.FindAllString(last.Text(), -1)
		if numbers == nil {
			return scripted.Say("Which order is it? Orders here are numbered from 1000.")
		}
		return scripted.Call("find_order", `{"order":`+numbers[len(numbers)-1]+`}`)
	}

	var got struct {
		ID, Status, Note string
		Order, Cents     int64
		Paid             int64 `json:"paid_cents"`
		Refunded         int64 `json:"refunded_cents"`
	}
	_ = json.Unmarshal([]byte(result.Text()), &got) // What does not parse is reported below.
	switch {
	case got.Status == string(message.Done):
		return scripted.Say("The refund went through. " + got.Note)
	case got.Order == 0:
		return scripted.Say(fmt.Sprintf("I could not do that: %s is %s. %s", result.Tool, got.Status, got.Note))
	case result.Tool != "find_order":
		return scripted.Say(fmt.Sprintf("I refunded %d.%02d for order %d. The reference is %s.", got.Cents/100, got.Cents%100, got.Order, got.ID))
	case got.Refunded >= got.Paid:
		return scripted.Say(fmt.Sprintf("Order %d is refunded already.", got.Order))
	}
	return scripted.Call("refund", fmt.Sprintf(`{"order":%d,"cents":%d}`, got.Order, got.Paid-got.Refunded))
}
