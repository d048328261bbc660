package holders

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"html"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

func encode(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func asJSON(text string) string {
	out, _ := json.Marshal(map[string]string{"a": "100% \\ &", "password": text}) // they are strings
	return string(out)
}

func asURL(password string) string {
	return (&url.URL{Scheme: "postgres", User: url.UserPassword("app", password), Host: "db"}).String()
}

func wrapped(text string) string {
	digits := encode("a line that comes first\n" + text)
	return digits[:35] + "\n" + digits[35:]
}

// The encoders are other people's wherever there is one.
var forms = map[string]func(string) string{
	"whole":         func(v string) string { return v },
	"a URL":         asURL,
	"a query":       func(v string) string { return "jdbc:postgresql://db/?x=5%&password=" + url.QueryEscape(v) },
	"JSON":          asJSON,
	"ASCII":         strconv.QuoteToASCII,
	"a URL in JSON": func(v string) string { return asJSON(asJSON(asURL(v))) },
	"XML":           func(v string) string { return "<password>" + html.EscapeString(v) + "</password>" },
	"SQL":           func(v string) string { return "PASSWORD '" + strings.ReplaceAll(v, "'", "''") + "';" },
	".pgpass": func(v string) string {
		return "db:*:*:app:" + strings.NewReplacer(`\`, `\\`, ":", `\:`).Replace(v)
	},
	"YAML": func(v string) string {
		out, _ := yaml.Marshal(map[string]map[string]string{"db": {"password": v}}) // they are strings
		return string(out)
	},
	"base64":         encode,
	"base64 for URL": func(v string) string { return "x-" + base64.RawURLEncoding.EncodeToString([]byte("a"+v)) },
	"wrapped base64": wrapped,
	"that in JSON":   func(v string) string { return asJSON(wrapped(v)) },
	"a manifest":     func(v string) string { return "data:\n  config: " + encode(asJSON(encode("user:"+v))) + "\n" },
	"base64 of URL":  func(v string) string { return "url=" + encode(asURL(v)) },
}

func TestAValueIsFoundInEachFormAndItsNeighbourIsNot(t *testing.T) {
	for _, pattern := range []string{
		"hunte%d", "p@s$/w:0?rd%d#", `'%d"a\b<c>&d'`, "two words+%d", "пароль-%d", "100%%41%d", "$$a$b$%d",
		"-----BEGIN KEY-----\nMIIEv%dQIBADAN\nBgkq+hkiG/9w0B\n-----END KEY-----",
	} {
		right, wrong := fmt.Sprintf(pattern, 1), fmt.Sprintf(pattern, 7)
		for name, form := range forms {
			for _, before := range []string{"", "a ", "ab ", "abc "} {
				readings := readingsOf([]byte(before+form(right)), base64Layers)
				if !newValue([]byte(right + "\r\n")).in(readings) {
					t.Errorf("%s: %q is not found in %q", name, right, readings[0])
				} else if newValue([]byte(wrong)).in(readings) {
					t.Errorf("%s: %q is found in %q", name, wrong, readings[0])
				}
			}
		}
	}
}

func TestANewValueThatExtendsTheOldHidesOnlyItself(t *testing.T) {
	old, present := newValue([]byte("p@ssword1")), newValue([]byte("p@ssword12"))
	for name, form := range forms {
		for text, want := range map[string]bool{"p@ssword12": false, "p@ssword1": true, "p@ssword12,p@ssword1": true} {
			if got := old.in(readingsOf([]byte(form(text)), base64Layers), present); got != want {
				t.Errorf("%s of %s has the old value: %v", name, text, got)
			}
		}
	}
}

func TestAGzipFileIsSearchedUpToItsLimit(t *testing.T) {
	for size, want := range map[int]bool{0: true, largestValue - 3: true, mostUnpacked: false} {
		var packed bytes.Buffer
		file, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed) // the level is valid
		if _, err := file.Write(append(make([]byte, size), "hunter2"...)); err != nil || file.Close() != nil {
			t.Fatal(err)
		}
		found := false
		whole := eachUnpacked(packed.Bytes(), func(part []byte) {
			found = found || bytes.Contains(part, []byte("hunter2"))
		})
		if found != want || whole != want {
			t.Errorf("after %d bytes: found %v, searched whole %v", size, found, whole)
		}
	}
}
