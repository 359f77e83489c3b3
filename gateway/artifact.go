package gateway

import (
	"context"
	"mime"
	"slices"

	"github.com/danielgtaylor/huma/v2"

	"github.com/onceward/onceward/internal/text"
)

const anyBytes = "application/octet-stream"

// rasterTypes are the media types that a browser may interpret. None can hold script.
var rasterTypes = []string{"image/png", "image/jpeg", "image/gif", "image/webp", "image/avif"}

type (
	artifactInput struct {
		Session string `path:"session"`
		Name    string `path:"name"`
		Version int    `query:"version" minimum:"0" doc:"From 1. By default the latest."`
	}
	artifactOutput struct {
		ContentType string `header:"Content-Type"`
		Disposition string `header:"Content-Disposition"`
		MediaType   string `header:"Onceward-Media-Type" doc:"The type that the tool gave it."`
		Body        []byte
	}
)

func (g *Gateway) artifactRoute() {
	handle(g, route{
		id: "getArtifact", pattern: "GET /v1/sessions/{session}/artifacts/{name}", summary: "Download a file that a tool saved",
		responses: map[string]*huma.Response{"200": {Description: "The file.", Content: map[string]*huma.MediaType{anyBytes: {}}}},
	}, func(ctx context.Context, _ *caller, in *artifactInput) (*artifactOutput, error) {
		media, err := g.client.Artifact(ctx, in.Session, in.Name, in.Version)
		if err != nil {
			return nil, err
		}
		out := &artifactOutput{
			ContentType: anyBytes, MediaType: media.Type, Body: media.Data,
			Disposition: mime.FormatMediaType("attachment", map[string]string{"filename": text.Line(in.Name)}),
		}
		if slices.Contains(rasterTypes, media.Type) {
			out.ContentType = media.Type
		}
		return out, nil
	})
}
