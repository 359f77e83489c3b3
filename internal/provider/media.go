package provider

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"mime"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/onceward/onceward/message"
)

// PDF is the one type of file, other than images and text, that all hosted APIs read.
const PDF = "application/pdf"

var textual = regexp.MustCompile(`^text/|^application/(.+\+)?(json|xml|yaml|x-yaml|x-ndjson|toml|sql|javascript)$`)

// IsImage reports whether media is in one of the usual image formats.
func IsImage(media *message.Media) bool {
	return slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, media.Type)
}

// IsImageOrPDF reports whether media is an image or a PDF.
func IsImageOrPDF(media *message.Media) bool { return IsImage(media) || media.Type == PDF }

// URL returns media's URL, or its data as one.
func URL(media *message.Media) string {
	if media.URL != "" {
		return media.URL
	}
	return "data:" + media.Type + ";base64," + base64.StdEncoding.EncodeToString(media.Data)
}

// PDFName names a PDF for an API that insists on a name.
func PDFName(media *message.Media) string { return cmp.Or(media.Name, "document.pdf") }

// Blank reports whether text is of the kind that providers refuse as empty.
func Blank(text string) bool { return strings.TrimSpace(text) == "" }

// show keeps the media that a model accepts, and puts the rest into words: a text
// file as its content, anything else as a note that it is there.
func show(parts []message.Part, accepts func(*message.Media) bool) (out []message.Part) {
	for _, part := range parts {
		if part.Media == nil {
			if !Blank(part.Text) {
				out = append(out, part)
			}
			continue
		}
		media := *part.Media
		if bare, _, err := mime.ParseMediaType(media.Type); err == nil {
			media.Type = bare
		}
		switch {
		case accepts(&media) && (media.URL != "" || len(media.Data) > 0):
			part.Media = &media
		case media.URL != "":
			part = message.Text(fmt.Sprintf("[%s at %s, which cannot be shown here]", media.Type, media.URL))
		case textual.MatchString(media.Type) && utf8.Valid(media.Data):
			part = message.Text(fmt.Sprintf("<file name=%q type=%q>\n%s\n</file>", media.Name, media.Type, media.Data))
		default:
			part = message.Text(fmt.Sprintf("[%d bytes of %s, which cannot be shown here]", len(media.Data), media.Type))
		}
		out = append(out, part)
	}
	return out
}
