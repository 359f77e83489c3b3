// Package text keeps what a user, a model or a tool wrote from acting as
// anything but text.
package text

import (
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// Cut shortens s to about limit bytes, and says how much it left out.
func Cut(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	head := Head(s, limit)
	return fmt.Sprintf("%s… (%d more bytes)", head, len(s)-len(head))
}

// Head returns the longest start of s that has at most limit bytes and does not
// end inside a character.
func Head(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	for limit > 0 && !utf8.RuneStart(s[limit]) {
		limit--
	}
	return s[:limit]
}

// Line writes every control, invisible or direction-changing character of s as
// a \u escape. Compact JSON stays valid and keeps its value.
func Line(s string) string { return escape(s, Hidden) }

// Block is Line for prose: it leaves line breaks, tabs and the joiners that
// emoji and many scripts need.
func Block(s string) string {
	return escape(strings.ReplaceAll(s, "\r\n", "\n"), func(r rune) bool {
		return Hidden(r) && !strings.ContainsRune("\n\t\u200c\u200d\ufe0f\u00a0\u202f\u3000", r)
	})
}

// Hidden reports whether a reader could miss r, or a terminal could obey it.
func Hidden(r rune) bool {
	return !unicode.IsPrint(r) || unicode.In(r, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector)
}

func escape(s string, hidden func(rune) bool) string {
	var out strings.Builder
	for _, r := range s {
		if !hidden(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// Shell quotes s as one word of a POSIX command line.
func Shell(s string) string {
	if plainWord.MatchString(s) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}

// Duration writes d as people do: 7d, 24h, 1m30s.
func Duration(d time.Duration) string {
	const day = 24 * time.Hour
	if d > day && d%day == 0 {
		return fmt.Sprintf("%dd", d/day)
	}
	s := d.String()
	if strings.HasSuffix(s, "m0s") {
		s = strings.TrimSuffix(s, "0s")
	}
	if strings.HasSuffix(s, "h0m") {
		s = strings.TrimSuffix(s, "0m")
	}
	return s
}
