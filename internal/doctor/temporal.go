package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	"go.temporal.io/sdk/log"
	"google.golang.org/grpc/codes"

	"github.com/onceward/onceward/internal/text"
	"github.com/onceward/onceward/internal/wire"
)

// A poll lasts a minute, so a worker that has not begun one in pollerAge has gone.
const pollerAge = 90 * time.Second

// checkTemporal dials an external server itself, so that a broken store hides nothing.
func (e *exam) checkTemporal(ctx context.Context) (release func()) {
	release = func() {}
	options, err := envconfig.LoadDefaultClientOptions()
	if err != nil {
		e.report("temporal", Failed, err.Error(), "correct the TEMPORAL_* variables or the profile")
		return release
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	options.Namespace, options.Logger = cmp.Or(options.Namespace, client.DefaultNamespace), log.NewStructuredLogger(e.Config.Logger)

	var temporal client.Client
	switch e.embedded = options.HostPort == ""; {
	case e.embedded && e.client == nil:
		e.report("temporal", Skipped, "no server is named, and the embedded one starts only with the store", "")
		return release
	case e.embedded:
		temporal = e.client.Temporal()
		options.HostPort, _ = e.client.Addresses()
		err = e.client.CheckTemporal(ctx)
	default:
		if temporal, err = client.DialContext(ctx, options); err == nil {
			release = temporal.Close
		}
	}
	if err != nil {
		e.report("temporal", Failed, fmt.Sprintf("%s: %v", options.HostPort, err), connectionFix(err, options))
		return release
	}
	e.pass("temporal", "%s answers (%s)", options.HostPort, e.transport(options))
	if e.checkNamespace(ctx, temporal, options) {
		e.temporal = temporal
		e.checkAttributes(ctx, options.Namespace)
	}
	return release
}

func (e *exam) transport(options client.Options) string {
	tls := options.ConnectionOptions.TLS
	switch {
	case e.embedded:
		return "embedded"
	case options.Credentials != nil && options.ConnectionOptions.TLSDisabled:
		return "an API key, without TLS"
	case options.Credentials != nil:
		return "TLS, with an API key"
	case tls == nil:
		return "no TLS"
	case len(tls.Certificates) > 0:
		return "mutual TLS"
	}
	return "TLS"
}

// connectionFix goes by the error's text, since gRPC keeps no more of a failed handshake.
func connectionFix(err error, options client.Options) string {
	says := func(phrase string) bool { return strings.Contains(err.Error(), phrase) }
	switch code := serviceerror.ToStatus(err).Code(); {
	case code == codes.Unauthenticated || code == codes.PermissionDenied || says("Unauthenticated") || says("unauthorized"):
		return "set TEMPORAL_API_KEY to a key that may use the namespace " + options.Namespace
	case says("unknown authority"):
		return "set TEMPORAL_TLS_SERVER_CA_CERT_PATH to the certificate of the server's authority"
	case says("x509:"):
		return "set TEMPORAL_TLS_SERVER_NAME to a name in the server's certificate, and see that it has not expired"
	case says("does not look like a TLS handshake"):
		return "the server has no TLS: set TEMPORAL_TLS=false"
	case says("connection refused") || says("produced zero addresses") || says("no such host"):
		return "start the server, or correct TEMPORAL_ADDRESS; unset it to use the embedded one"
	case options.ConnectionOptions.TLS == nil && options.Credentials == nil:
		return "see that TEMPORAL_ADDRESS is the server's gRPC port; if that takes TLS, set TEMPORAL_TLS=true"
	}
	return "if the server takes mutual TLS, set TEMPORAL_TLS_CLIENT_CERT_PATH and TEMPORAL_TLS_CLIENT_KEY_PATH to a pair that it trusts; else check TEMPORAL_ADDRESS"
}

func (e *exam) checkNamespace(ctx context.Context, temporal client.Client, options client.Options) bool {
	name := options.Namespace
	found, err := temporal.WorkflowService().DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: name})
	if _, missing := errors.AsType[*serviceerror.NamespaceNotFound](err); missing {
		e.report("namespace", Failed, "there is no namespace "+name, "temporal operator namespace create --retention 30d --namespace "+text.Shell(name))
	} else if err != nil {
		e.report("namespace", Failed, err.Error(), connectionFix(err, options))
	} else {
		e.pass("namespace", "%s keeps closed runs for %s", name, text.Duration(found.GetConfig().GetWorkflowExecutionRetentionTtl().AsDuration()))
	}
	return err == nil
}

// checkAttributes tries a query with each, which unlike listing them needs no operator's rights.
func (e *exam) checkAttributes(ctx context.Context, namespace string) {
	const check = "search attributes"
	var missing []string
	fix := "temporal operator search-attribute create --namespace " + text.Shell(namespace)
	for _, name := range []string{wire.AttributeAgent, wire.AttributeStatus} {
		_, err := e.temporal.CountWorkflow(ctx, &workflowservice.CountWorkflowExecutionsRequest{Query: name + ` = "none"`})
		if _, unknown := errors.AsType[*serviceerror.InvalidArgument](err); unknown {
			missing, fix = append(missing, name), fix+" --name "+name+" --type Keyword"
		} else if err != nil {
			e.report(check, Skipped, err.Error(), "")
			return
		}
	}
	if len(missing) > 0 {
		e.report(check, Warning, "the namespace lacks "+strings.Join(missing, " and ")+"; sessions run, but the Temporal UI cannot filter them", fix)
		return
	}
	e.pass(check, "both are registered")
}

// checkWorkers looks for pollers on the agent's own queue or, if one is named, a tool's.
func (e *exam) checkWorkers(ctx context.Context, path, queue string) {
	const check = "workers"
	if e.temporal == nil {
		e.report(check, Skipped, "Temporal does not answer", "")
		return
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	name, fix := wire.ToolQueue(wire.TaskQueue(e.agent), queue), "worker --agent "+text.Shell(path)
	if queue != "" {
		fix += " --queue " + queue
	}
	found, err := e.temporal.DescribeTaskQueue(ctx, name, enums.TASK_QUEUE_TYPE_ACTIVITY)
	pollers := 0
	for _, poller := range found.GetPollers() {
		if time.Since(poller.GetLastAccessTime().AsTime()) < pollerAge {
			pollers++
		}
	}
	switch {
	case err != nil:
		e.report(check, Skipped, err.Error(), "")
	case pollers > 0:
		e.pass(check, "%d polled %s in the last %s", pollers, name, text.Duration(pollerAge))
	case e.embedded && queue == "":
		e.pass(check, "none is running, so starter will host one")
	default:
		e.report(check, Failed, "no worker polls "+name+", so its work waits", fix)
	}
}
