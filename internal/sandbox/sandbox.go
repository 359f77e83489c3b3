// Package sandbox is the seam through which oncewardtest runs the real client, workflow
// and activities with no server and on a clock of its own.
package sandbox

import (
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/workflow"
)

// Env stands in for a Temporal server.
type Env struct {
	Temporal client.Client
	Registry Registry
	Now      func() time.Time
}

// Registry is what a Temporal worker and the SDK's test environment have in common.
type Registry interface {
	RegisterWorkflowWithOptions(w any, options workflow.RegisterOptions)
	RegisterActivityWithOptions(a any, options activity.RegisterOptions)
}
