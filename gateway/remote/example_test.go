package remote_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/gateway/remote"
)

func Example() {
	ctx := context.Background()
	api, err := remote.New(remote.Config{URL: "https://agents.example.com", Token: os.Getenv("ONCEWARD_TOKEN")})
	if err != nil {
		log.Fatal(err)
	}
	cursor, err := api.Send(ctx, onceward.Message{Agent: "support", Text: "Refund order 1042"})
	if err != nil {
		log.Fatal(err)
	}
	session, err := api.Follow(ctx, cursor, nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(session.Status, session.Text)
}
