package feed_test

import (
	"bytes"
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"verifeed/feed"
)

var update = flag.Bool("update", false, "write testdata/vectors afresh")

const (
	vectorDir  = "../testdata/vectors"
	vectorSeed = 1
)

func TestVectorsAreCurrent(t *testing.T) {
	files := map[string][]byte{}
	var index []vector
	for _, c := range allCases {
		v := c.vector(vectorSeed)
		files[v.Name+".json"], v.Input = v.Input, nil
		index = append(index, v)
	}
	files["index.json"] = append(must(json.Marshal(index, jsontext.WithIndent("  "))), '\n')
	if *update {
		if err := os.RemoveAll(vectorDir); err != nil {
			t.Fatal(err)
		}
		if err := os.MkdirAll(vectorDir, 0o755); err != nil {
			t.Fatal(err)
		}
	}
	for name, want := range files {
		path := filepath.Join(vectorDir, name)
		if *update {
			if err := os.WriteFile(path, want, 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s is out of date (%v); run go test ./feed -run Vectors -update", path, err)
		}
	}
}

func readVectors(t testing.TB) (vectors []vector) {
	if err := json.Unmarshal(must(os.ReadFile(filepath.Join(vectorDir, "index.json"))), &vectors); err != nil {
		t.Fatal(err)
	}
	for i, v := range vectors {
		vectors[i].Input = must(os.ReadFile(filepath.Join(vectorDir, v.Name+".json")))
	}
	return vectors
}

func TestVectorsGetTheirReasons(t *testing.T) {
	for _, v := range readVectors(t) {
		got := feed.Check(v.Input, v.Expected)
		if got.Reason != v.Reason || got.OK != (v.Reason == feed.Verified) || got.Kind != v.Kind {
			t.Errorf("%s: got %s %s (%s), want %s %s", v.Name, got.Kind, got.Reason, got.Message, v.Kind, v.Reason)
		}
	}
}

func TestEveryReasonHasAVectorAdviceAndDocumentation(t *testing.T) {
	vectors, manual := readVectors(t), must(os.ReadFile("../docs/protocol.md"))
	declared := regexp.MustCompile(`Reason = "(\w+)"`).FindAllSubmatch(must(os.ReadFile("error.go")), -1)
	if len(declared) == 0 {
		t.Fatal("error.go declares no reasons")
	}
	for _, match := range declared {
		reason := feed.Reason(match[1])
		hasVector := slices.ContainsFunc(vectors, func(v vector) bool { return v.Reason == reason })
		if documented := bytes.Contains(manual, []byte("`"+reason+"`")); !hasVector || !documented || reason.Advice() == "" {
			t.Errorf("%s: vector %t, documented %t, advice %q", reason, hasVector, documented, reason.Advice())
		}
	}
}
