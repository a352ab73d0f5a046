package nanda

import (
	"cmp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"verifeed/profiles/capability"
)

// security is how to authenticate to an agent. It is read in the shape of
// either generation of A2A, and written in both.
type security struct {
	Schemes      map[string]bothSchemes `json:"securitySchemes,omitempty"`
	Old          []map[string][]string  `json:"security,omitempty"`
	Requirements []requirement          `json:"securityRequirements,omitempty"`
}

type requirement struct {
	Schemes map[string]scopes `json:"schemes"`
}

type scopes struct {
	List []string `json:"list"`
}

// scheme has the fields of every kind of security scheme.
type scheme struct {
	Description  string          `json:"description,omitempty"`
	Name         string          `json:"name,omitempty"`
	Location     string          `json:"location,omitempty"`
	Scheme       string          `json:"scheme,omitempty"`
	BearerFormat string          `json:"bearerFormat,omitempty"`
	Flows        map[string]flow `json:"flows,omitempty"`
	MetadataURL  string          `json:"oauth2MetadataUrl,omitempty"`
	OpenIDURL    string          `json:"openIdConnectUrl,omitempty"`
}

type flow struct {
	AuthorizationURL string            `json:"authorizationUrl,omitempty"`
	TokenURL         string            `json:"tokenUrl,omitempty"`
	DeviceURL        string            `json:"deviceAuthorizationUrl,omitempty"`
	RefreshURL       string            `json:"refreshUrl,omitempty"`
	Scopes           map[string]string `json:"scopes"`
	PKCERequired     bool              `json:"pkceRequired,omitzero"`
}

// bothSchemes is a scheme as 0.3 writes it, with a type, and as 1.0 does, under the name of its kind.
type bothSchemes struct {
	Type string `json:"type"`
	In   string `json:"in,omitempty"`
	scheme
	ByKind map[string]scheme `json:",embed"`
}

// kinds gives 0.3's types their names in 1.0.
var kinds = [][2]string{
	{"apiKey", "apiKeySecurityScheme"},
	{"http", "httpAuthSecurityScheme"},
	{"oauth2", "oauth2SecurityScheme"},
	{"openIdConnect", "openIdConnectSecurityScheme"},
	{"mutualTLS", "mtlsSecurityScheme"},
}

func newSecurity(own *capability.A2A) security {
	s := security{Schemes: map[string]bothSchemes{}}
	for name, data := range read[map[string]jsontext.Value](own.SecuritySchemes) {
		if both, ok := readScheme(data); ok {
			s.Schemes[name] = both
		}
	}
	s.Requirements = read[[]requirement](own.SecurityRequirements)
	if s.Requirements == nil {
		for _, old := range read[[]map[string][]string](own.Security) {
			r := requirement{map[string]scopes{}}
			for name, list := range old {
				r.Schemes[name] = scopes{list}
			}
			s.Requirements = append(s.Requirements, r)
		}
	}
	for _, r := range s.Requirements {
		old := map[string][]string{}
		for name, scopes := range r.Schemes {
			old[name] = scopes.List
		}
		s.Old = append(s.Old, old)
	}
	return s
}

// readScheme reports false for a scheme that lacks what its kind requires.
func readScheme(data jsontext.Value) (bothSchemes, bool) {
	fields := read[map[string]jsontext.Value](data)
	i := slices.IndexFunc(kinds, func(k [2]string) bool { return fields[k[1]] != nil || read[string](fields["type"]) == k[0] })
	if i < 0 {
		return bothSchemes{}, false
	}
	kind, wrapper := kinds[i][0], kinds[i][1]
	if fields[wrapper] != nil {
		data = fields[wrapper]
	}
	s := read[scheme](data)
	s.Location = strings.ToLower(cmp.Or(s.Location, read[string](fields["in"])))
	s.Flows = safestFlow(s.Flows)
	whole := map[string]bool{
		"apiKey": s.Name != "" && slices.Contains([]string{"header", "query", "cookie"}, s.Location),
		"http":   s.Scheme != "", "oauth2": s.Flows != nil, "openIdConnect": s.OpenIDURL != "", "mutualTLS": true,
	}
	return bothSchemes{kind, s.Location, s, map[string]scheme{wrapper: s}}, whole[kind]
}

// safestFlow keeps one flow that has its URLs, since 1.0 allows no more.
func safestFlow(flows map[string]flow) map[string]flow {
	for _, name := range []string{"authorizationCode", "clientCredentials", "deviceCode", "implicit", "password"} {
		f := flows[name]
		needsAuthorization, needsToken := name == "authorizationCode" || name == "implicit", name != "implicit"
		if (f.AuthorizationURL != "" || !needsAuthorization) && (f.TokenURL != "" || !needsToken) {
			return map[string]flow{name: f}
		}
	}
	return nil
}
