#!/bin/sh
# Creates TEMPORAL_NAMESPACE, with Onceward's search attributes, on the server that
# TEMPORAL_ADDRESS names. It is safe to run again.
set -eu

namespace=${TEMPORAL_NAMESPACE:-default}

# A server takes some seconds to come up, and again to learn of a new namespace.
patiently() {
	for _ in $(seq 60); do
		"$@" >/dev/null 2>&1 && return
		sleep 1
	done
	"$@"
}

patiently temporal operator cluster health
temporal operator namespace describe --namespace "$namespace" >/dev/null 2>&1 ||
	temporal operator namespace create --namespace "$namespace" --retention 30d
patiently temporal operator search-attribute create --namespace "$namespace" \
	--name OncewardAgent --type Keyword --name OncewardStatus --type Keyword
patiently temporal workflow count --namespace "$namespace" --query 'OncewardStatus = "waiting"'
