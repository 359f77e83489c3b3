package schema

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// checkSpelling refuses a key such as "Amount" where a schema declares
// "amount". The schema and an approval rule would take it for an unrelated
// property, while many JSON decoders would take it for the declared one.
func checkSpelling(value any, schemas []*jsonschema.Schema) error {
	if len(schemas) == 0 {
		return nil
	}
	switch value := value.(type) {
	case map[string]any:
		schemas = expand(schemas)
		for key, member := range value {
			if twin := misspelt(key, schemas); twin != "" {
				return fmt.Errorf("the key %q must be spelled %q", key, twin)
			}
			if err := checkSpelling(member, memberSchemas(key, schemas)); err != nil {
				return err
			}
		}
	case []any:
		items := itemSchemas(expand(schemas))
		for _, item := range value {
			if err := checkSpelling(item, items); err != nil {
				return err
			}
		}
	}
	return nil
}

func misspelt(key string, schemas []*jsonschema.Schema) (twin string) {
	for _, schema := range schemas {
		if _, declared := schema.Properties[key]; declared {
			return ""
		}
		for name := range schema.Properties {
			if strings.EqualFold(name, key) {
				twin = name
			}
		}
	}
	return twin
}

// expand adds every schema that may apply to the same value as one of schemas.
func expand(schemas []*jsonschema.Schema) []*jsonschema.Schema {
	var all []*jsonschema.Schema
	for queue := slices.Clone(schemas); len(queue) > 0; queue = queue[1:] {
		s := queue[0]
		if s == nil || slices.Contains(all, s) {
			continue
		}
		all = append(all, s)
		queue = slices.Concat(queue, s.AllOf, s.AnyOf, s.OneOf, []*jsonschema.Schema{s.Ref, s.If, s.Then, s.Else})
		queue = slices.AppendSeq(queue, maps.Values(s.DependentSchemas))
	}
	return all
}

func memberSchemas(key string, schemas []*jsonschema.Schema) (members []*jsonschema.Schema) {
	for _, s := range schemas {
		if member, ok := s.Properties[key]; ok {
			members = append(members, member)
		} else {
			members = appendSchemas(members, s.AdditionalProperties)
		}
		for pattern, member := range s.PatternProperties {
			if pattern.MatchString(key) {
				members = append(members, member)
			}
		}
	}
	return members
}

func itemSchemas(schemas []*jsonschema.Schema) (items []*jsonschema.Schema) {
	for _, s := range schemas {
		items = appendSchemas(items, s.Items, s.Items2020, s.PrefixItems, s.AdditionalItems)
	}
	return items
}

// appendSchemas appends the schemas among keywords that may also hold a boolean.
func appendSchemas(list []*jsonschema.Schema, keywords ...any) []*jsonschema.Schema {
	for _, keyword := range keywords {
		switch keyword := keyword.(type) {
		case *jsonschema.Schema:
			list = append(list, keyword)
		case []*jsonschema.Schema:
			list = append(list, keyword...)
		}
	}
	return list
}
