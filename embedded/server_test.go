package embedded

import (
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/server/common/log"
	"go.temporal.io/server/common/log/tag"
	"google.golang.org/grpc"
)

func TestAServiceThatIsStoppedBeforeItServesIsNotFatal(t *testing.T) {
	listener, err := listen(0)
	require.NoError(t, err)
	server, logger := grpc.NewServer(), panicOnFatal{log.NewNoopLogger()}
	server.Stop()
	assert.NotPanics(t, func() { logger.Fatal("Failed to serve", tag.Error(server.Serve(listener))) })
	assert.Panics(t, func() { logger.Fatal("Failed to serve", tag.Error(net.ErrClosed)) })
}
