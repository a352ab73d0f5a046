package nanda

import (
	"cmp"
	"io"
	"math"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"verifeed/feed/feedhttp"
	"verifeed/internal/directory"
	"verifeed/internal/search"
)

const (
	ardPath    = "/api/ard"
	maxARDBody = 64 << 10
	maxARDPage = 100 // entries in a page, or buckets in a facet
)

func (s routes) mountARD() {
	f := family{s, "ARD", ardError}
	f.handle("POST "+ardPath+"/search", "Search, with {query: {text, filter}, pageSize, pageToken}", nil, s.ardSearch)
	f.handle("POST "+ardPath+"/explore", "Count agents by field, with {query, resultType: {facets: [{field, limit, minCount}]}}", nil, s.ardExplore)
	f.handle("GET "+ardPath+"/agents", "List catalog entries",
		map[string]string{"pageSize": "20 by default, and 100 at most", "pageToken": "That of the page before"}, s.ardList)
}

func ardError(p *feedhttp.Problem) any {
	code := "INVALID_ARGUMENT"
	switch {
	case p.Status == http.StatusServiceUnavailable:
		code = "UNAVAILABLE"
	case p.Status >= http.StatusInternalServerError:
		code = "INTERNAL_ERROR"
	}
	return map[string]string{"errorCode": code, "message": p.Detail}
}

// An ardRequest is the body of a search or an exploration. We search no other
// registry, so every "federation" gets the same answer.
type ardRequest struct {
	Query struct {
		Text   string                    `json:"text"`
		Filter map[string]jsontext.Value `json:"filter"`
	} `json:"query"`
	PageSize   uint32 `json:"pageSize"`
	PageToken  string `json:"pageToken"`
	ResultType struct {
		Facets []struct {
			Field    string `json:"field"`
			Limit    uint32 `json:"limit"`
			MinCount int    `json:"minCount"`
		} `json:"facets"`
	} `json:"resultType"`
}

// An ardField is a field of an entry, and the index's values for the entry's, if they differ.
type ardField struct {
	search.Field
	values map[string][]string
}

func (s routes) ardField(name string) (ardField, error) {
	switch name {
	case "tags":
		return ardField{Field: search.Tag}, nil
	case "capabilities":
		return ardField{Field: search.Capability}, nil
	case "type", "mediaType":
		return ardField{search.Card, map[string][]string{typeCard: {"true"}, typeRecord: {"false"}}}, nil
	case "publisher":
		return ardField{search.Card, map[string][]string{s.Directory.Host: {"true", "false"}}}, nil
	}
	return ardField{}, badRequest("The field %.40q is not indexed; use type, tags, capabilities or publisher.", name)
}

func (s routes) readARD(w http.ResponseWriter, r *http.Request) (request ardRequest, q directory.Query, err error) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxARDBody))
	if err != nil {
		return request, q, err
	}
	if err := json.Unmarshal(body, &request); err != nil {
		return request, q, badRequest("The body is no ARD request: %.200s.", err.Error())
	}
	q.Text = request.Query.Text
	for name, data := range request.Query.Filter {
		field, err := s.ardField(name)
		if err != nil {
			return request, q, err
		}
		values := []string{""}
		if data.Kind() == 'n' || json.Unmarshal(data, &values[0]) != nil && json.Unmarshal(data, &values) != nil {
			return request, q, badRequest("The filter on %s must be a string or a list of strings.", name)
		}
		q.Filters = append(q.Filters, search.Filter{Field: field.Field, Values: field.indexed(values), Anywhere: true})
	}
	return request, q, nil
}

func (f ardField) indexed(values []string) (indexed []string) {
	if f.values == nil {
		return values
	}
	for _, value := range values {
		indexed = append(indexed, f.values[value]...)
	}
	return indexed
}

func (s routes) ardSearch(w http.ResponseWriter, r *http.Request) (any, error) {
	request, q, err := s.readARD(w, r)
	if err != nil {
		return nil, err
	}
	if strings.TrimSpace(q.Text) == "" {
		return nil, badRequest("query.text is required; to list agents, use GET %s/agents.", ardPath)
	}
	type result struct {
		entry
		Score  int    `json:"score"`
		Source string `json:"source"`
	}
	page, err := s.Directory.Search(r.Context(), q, request.PageToken, int(min(cmp.Or(request.PageSize, 10), maxARDPage)))
	answer := struct {
		Results   []result `json:"results"`
		PageToken string   `json:"pageToken,omitempty"`
	}{PageToken: page.Next}
	for _, item := range page.Items {
		answer.Results = append(answer.Results, result{s.entry(item), int(math.Round(100 * item.Match.Score)), s.PublicURL + ardPath})
	}
	return answer, err
}

type bucket struct {
	Value string `json:"value"`
	Count int    `json:"count"`
}

type facet struct {
	Buckets    []bucket `json:"buckets"`
	OtherCount int      `json:"otherCount,omitzero"`
}

func (s routes) ardExplore(w http.ResponseWriter, r *http.Request) (any, error) {
	request, q, err := s.readARD(w, r)
	if err != nil {
		return nil, err
	}
	if len(request.ResultType.Facets) == 0 {
		return nil, badRequest("resultType.facets must name a field to count.")
	}
	facets := map[string]facet{}
	for _, asked := range request.ResultType.Facets {
		field, err := s.ardField(asked.Field)
		if err != nil {
			return nil, err
		}
		if _, twice := facets[asked.Field]; twice {
			return nil, badRequest("resultType.facets names %s twice.", asked.Field)
		}
		counts, sum, err := s.Directory.Count(r.Context(), q, field.Field, maxARDPage)
		if err != nil {
			return nil, err
		}
		f := facet{OtherCount: sum}
		for _, b := range field.buckets(counts) {
			if len(f.Buckets) < int(cmp.Or(asked.Limit, 20)) && b.Count >= max(1, asked.MinCount) {
				f.Buckets, f.OtherCount = append(f.Buckets, b), f.OtherCount-b.Count
			}
		}
		facets[asked.Field] = f
	}
	return map[string]any{"resultType": "facets", "facets": facets}, nil
}

// buckets returns the index's counts by the entry's values, the largest first.
func (f ardField) buckets(counts []search.Bucket) (buckets []bucket) {
	byValue := map[string]int{}
	for _, c := range counts {
		value := c.Value
		for name, indexed := range f.values {
			if slices.Contains(indexed, c.Value) {
				value = name
			}
		}
		byValue[value] += c.Count
	}
	for value, count := range byValue {
		buckets = append(buckets, bucket{value, count})
	}
	slices.SortFunc(buckets, func(a, b bucket) int { return cmp.Or(b.Count-a.Count, cmp.Compare(a.Value, b.Value)) })
	return buckets
}

func (s routes) ardList(_ http.ResponseWriter, r *http.Request) (any, error) {
	size, err := number(r, "pageSize", 0)
	if err != nil {
		return nil, err
	}
	query := r.URL.Query()
	if query.Get("filter")+query.Get("orderBy") != "" {
		return nil, badRequest("This list takes no filter or orderBy; use POST %s/search.", ardPath)
	}
	page, err := s.Directory.Search(r.Context(), directory.Query{}, query.Get("pageToken"), int(min(cmp.Or(size, 20), maxARDPage)))
	answer := struct {
		Items     []entry `json:"items"`
		Total     int64   `json:"total"`
		PageToken string  `json:"pageToken,omitempty"`
	}{Total: page.Total, PageToken: page.Next}
	for _, item := range page.Items {
		if item.Record != nil {
			answer.Items = append(answer.Items, s.entry(item))
		}
	}
	return answer, err
}
