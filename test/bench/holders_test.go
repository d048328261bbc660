//go:build linux && bench

package bench

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountsight/mountsight/test/agenttest"
)

// Passwords with no long run of letters are the slowest to search for.
const manySecrets, oldPassword, newPassword = 10_000, "o!l@d#p$a%s&s", "n!e@w#p$a%s&s"

// nthSecret is one of 250 releases of 700 KiB, which stand together as Helm's do, or else has 2 KiB.
// Every thousandth has the old password in a URL.
func nthSecret(i int) corev1.Secret {
	random := make([]byte, 1536)
	if i < 250 {
		random = make([]byte, 525<<10)
	}
	_, _ = rand.NewChaCha8([32]byte{byte(i), byte(i >> 8)}).Read(random) // it never fails
	s := corev1.Secret{ObjectMeta: objectMeta(fmt.Sprint("secret-", i), strconv.Itoa(i))}
	s.Data = map[string][]byte{"data": base64.StdEncoding.AppendEncode(nil, random)}
	if i%1000 == 999 {
		s.Data["url"] = fmt.Appendf(nil, "postgres://%s@db", url.UserPassword("app", oldPassword))
	}
	return s
}

// listSecrets writes one at a time, since a child's peak memory starts at its parent's. The plugin reports a broken answer.
func listSecrets(w http.ResponseWriter, r *http.Request) {
	from, _ := strconv.Atoi(r.FormValue("continue"))
	limit, _ := strconv.Atoi(r.FormValue("limit"))
	to, next := min(from+limit, manySecrets), ""
	if to < manySecrets {
		next = strconv.Itoa(to)
	}
	fmt.Fprintf(w, `{"metadata":{"continue":%q},"items":[`, next)
	for i := from; i < to; i++ {
		if _ = json.NewEncoder(w).Encode(nthSecret(i)); i < to-1 {
			fmt.Fprint(w, ",")
		}
	}
	fmt.Fprint(w, "]}")
}

func BenchmarkHolders(b *testing.B) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch r.URL.Path {
		case "/api/v1/secrets":
			listSecrets(w, r)
		case "/api/v1/namespaces/default/secrets/db":
			_ = json.NewEncoder(w).Encode(corev1.Secret{Data: map[string][]byte{"password": []byte(newPassword)}})
		default:
			fmt.Fprint(w, `{"metadata":{},"items":[]}`)
		}
	}))
	b.Cleanup(server.Close)
	cmd := exec.Command(agenttest.Build(b, "cmd/kubectl-mountsight"),
		"holders", "secret/db", "--key=password", "-A", "--old-value-file=-", "--server="+server.URL)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+filepath.Join(b.TempDir(), "none"))
	cmd.Stdin = strings.NewReader(oldPassword + "\n")
	start := time.Now()
	out, peak, err := runForPeak(b, cmd)
	took := time.Since(start)
	if !strings.Contains(out, "not safe: 10 holders of an older value. Searched 10001 objects") {
		b.Fatalf("%v: %s", err, out)
	}
	report("holders -A, 10,000 Secrets with 190 MiB of values", fmt.Sprintf("%.0f s, %.0f MiB", took.Seconds(), peak),
		"30 s, 200 MiB", took <= 30*time.Second && peak <= 200)
}
