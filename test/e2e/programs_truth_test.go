//go:build e2e

package e2e

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	cryptorand "crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httputil"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/mountsight/mountsight/test/agenttest"
)

// Every configuration carries a mark such as "version-1", and the truth is the
// mark that the program shows.
const firstVersion = 1

var versionMarks = regexp.MustCompile(`version-(\d)`)

func versionMark(version int) string { return fmt.Sprintf("version-%d", version) }

// newestVersion takes the newest because a program that loads a directory
// shows the mark of each key.
func newestVersion(answer string) (int, error) {
	newest := 0
	for _, mark := range versionMarks.FindAllStringSubmatch(answer, -1) {
		version, _ := strconv.Atoi(mark[1])
		newest = max(newest, version)
	}
	if newest == 0 {
		return 0, fmt.Errorf("no version in %q", answer)
	}
	return newest, nil
}

// versionedKeys gives a ConfigMap's data for a version.
type versionedKeys func(t *testing.T, version int) data

// markedKey is the one key "key", with the mark in place of MARK.
func markedKey(text string) versionedKeys {
	return func(_ *testing.T, version int) data {
		return data{"key": strings.ReplaceAll(text, "MARK", versionMark(version))}
	}
}

// markedKeyPair is a new certificate, with the mark as its name, and its new key.
func markedKeyPair(t *testing.T, version int) data {
	key, err := ecdsa.GenerateKey(elliptic.P256(), cryptorand.Reader)
	agenttest.Must(t, err)
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: versionMark(version)},
		NotBefore: time.Now(), NotAfter: time.Now().AddDate(1, 0, 0),
	}
	cert, err := x509.CreateCertificate(cryptorand.Reader, template, template, key.Public(), key)
	agenttest.Must(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	agenttest.Must(t, err)
	return data{
		"tls.crt": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})),
		"tls.key": string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})),
	}
}

// versionQuery asks a running program which version it has.
type versionQuery func(*programTrial) (int, error)

const queryTimeout = 10 * time.Second

func (p *programTrial) dial(ctx context.Context, _, address string) (net.Conn, error) {
	return p.on.dial(ctx, p.pod, address)
}

// askHTTP looks in the response's headers and body.
func askHTTP(port int, page string) versionQuery {
	return func(p *programTrial) (int, error) {
		// A connection that stayed open would keep an old worker alive.
		transport := &http.Transport{DialContext: p.dial, DisableKeepAlives: true}
		web := http.Client{Transport: transport, Timeout: p.on.allow(queryTimeout)}
		response, err := web.Get(fmt.Sprintf("http://127.0.0.1:%d%s", port, page))
		if err != nil {
			return 0, err
		}
		defer response.Body.Close()
		answer, err := httputil.DumpResponse(response, true)
		if err != nil {
			return 0, err
		}
		return newestVersion(string(answer))
	}
}

var askFrontPage = askHTTP(8080, "/")

// askBothWorkers gives the older of two workers' versions.
func askBothWorkers(p *programTrial) (int, error) {
	first, err := askFrontPage(p)
	if err != nil {
		return 0, err
	}
	second, err := askHTTP(8081, "/")(p)
	return min(first, second), err
}

// askSeveralTimes gives the oldest of several answers, as any worker may take a request.
func askSeveralTimes(ask versionQuery) versionQuery {
	return func(p *programTrial) (int, error) {
		oldest := math.MaxInt
		for range 4 {
			version, err := ask(p)
			if err != nil {
				return 0, err
			}
			oldest = min(oldest, version)
		}
		return oldest, nil
	}
}

func askHandshake(p *programTrial) (int, error) {
	ctx, cancel := context.WithTimeout(p.t.Context(), queryTimeout)
	defer cancel()
	raw, err := p.dial(ctx, "tcp", "127.0.0.1:8080")
	if err != nil {
		return 0, err
	}
	conn := tls.Client(raw, &tls.Config{InsecureSkipVerify: true}) // the question is which certificate it has
	defer conn.Close()
	if err := conn.HandshakeContext(ctx); err != nil {
		return 0, err
	}
	return newestVersion(conn.ConnectionState().PeerCertificates[0].Subject.CommonName)
}

func askPostgres(p *programTrial) (int, error) {
	return newestVersion(p.Exec(p.pod.Name, "psql -h 127.0.0.1 -Atc 'show lab.mark' postgres 2>&1 || :"))
}

// requestPHP is a command that has PHP-FPM run a script of test/programs/php.
func requestPHP(script string) string {
	return "REQUEST_METHOD=GET SCRIPT_FILENAME=/programs/php/" + script + ".php cgi-fcgi -bind -connect 127.0.0.1:9000"
}

// askPHP gives 0 for a script that cannot open the key, and so has no version.
func askPHP(script string) versionQuery {
	return func(p *programTrial) (int, error) {
		answer := p.Exec(p.pod.Name, requestPHP(script)+" 2>&1 || :")
		if strings.Contains(answer, "Failed to open stream: No such file") {
			return 0, nil
		}
		return newestVersion(answer)
	}
}

// sendTraffic makes requests at uneven intervals, as visitors do. Even ones
// would look like a program that polls on a timer.
func (p *programTrial) sendTraffic() {
	random := rand.New(rand.NewPCG(1, 1))
	for range 40 {
		time.Sleep(time.Duration(random.ExpFloat64() * float64(200*time.Millisecond)))
		p.served()
	}
}
