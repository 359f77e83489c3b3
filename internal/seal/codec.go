package seal

import (
	"errors"

	"go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
	"google.golang.org/protobuf/proto"
)

const encoding = "binary/onceward-sealed"

// Codec is a Temporal payload codec. It passes plain payloads through, so that a signal
// from the Temporal CLI and a history from before encryption can be read.
type Codec struct {
	Keys *Keys
	// Missing is called when a payload's key is not among Keys. It may be nil.
	Missing func(MissingKeyError)
}

// Encode implements converter.PayloadCodec.
func (c Codec) Encode(payloads []*common.Payload) ([]*common.Payload, error) {
	if c.Keys == nil {
		return payloads, nil
	}
	sealed := make([]*common.Payload, len(payloads))
	for i, payload := range payloads {
		plain, err := proto.Marshal(payload)
		if err != nil {
			return nil, err
		}
		sealed[i] = &common.Payload{Metadata: map[string][]byte{converter.MetadataEncoding: []byte(encoding)}, Data: c.Keys.Seal(plain)}
	}
	return sealed, nil
}

// Decode implements converter.PayloadCodec.
func (c Codec) Decode(payloads []*common.Payload) ([]*common.Payload, error) {
	opened := make([]*common.Payload, len(payloads))
	for i, payload := range payloads {
		if opened[i] = payload; string(payload.GetMetadata()[converter.MetadataEncoding]) != encoding {
			continue
		}
		plain, err := c.Keys.Open(payload.GetData())
		if missing, ok := errors.AsType[MissingKeyError](err); ok && c.Missing != nil {
			c.Missing(missing)
		}
		if opened[i] = new(common.Payload); err == nil {
			err = proto.Unmarshal(plain, opened[i])
		}
		if err != nil {
			return nil, err
		}
	}
	return opened, nil
}
