//go:build linux

package cases

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	_ "embed"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"testing"
	"time"

	"github.com/mountsight/mountsight/pkg/api"
	"github.com/mountsight/mountsight/test/agenttest"
	"github.com/mountsight/mountsight/test/sim"
)

//go:embed testdata/odd-date.pem
var oddDate string

// lifetime returns the ends of a 90-day life of which a fraction has passed.
func lifetime(spent float64) (start, end time.Time) {
	const life = 90 * 24 * time.Hour
	start = time.Now().Add(-time.Duration(spent * float64(life))).Truncate(time.Second)
	return start, start.Add(life)
}

func certificate(t agenttest.T, spent float64) (text string, end time.Time) {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	agenttest.Must(t, err)
	template := &x509.Certificate{}
	template.NotBefore, template.NotAfter = lifetime(spent)
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	agenttest.Must(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})), template.NotAfter
}

func token(spent float64) string { return tokenFor(lifetime(spent)) }

func tokenFor(start, end time.Time) string {
	encode := func(part string) string { return base64.RawURLEncoding.EncodeToString([]byte(part)) }
	claims := fmt.Sprintf(`{"iat":%d,"nbf":%[1]d,"exp":%d}`, start.Unix(), end.Unix())
	return encode(`{"alg":"RS256"}`) + "." + encode(claims) + "." + encode("signature")
}

// keepsOldCertificate runs an application that read a certificate which has
// been renewed since, and returns the ends of both.
func (s *scene) keepsOldCertificate(spent float64) (c *sim.Container, read, disk time.Time) {
	s.Helper()
	old, read := certificate(s, spent)
	renewed, disk := certificate(s, 0)
	v := s.volume(sim.Secret, k(old))
	c = s.pod.Run(s, "read-once", v)
	s.hop(api.HopRead, api.OK)
	s.swap(v, k(renewed))
	return c, read, disk
}

func TestCredentials(t *testing.T) {
	t.Parallel()
	n := startNode(t)

	for severity, spent := range map[api.Severity]float64{api.Warning: 0.93, api.Critical: 0.98} {
		n.each(t, "a renewed certificate is not reloaded, "+string(severity), func(s *scene) {
			c, read, disk := s.keepsOldCertificate(spent)
			s.opens(api.CredentialExpiring, api.NotReloaded, severity)
			const metric = "mountsight_credential_expiry_timestamp_seconds"
			s.agent.WaitMetric(s, float64(read.Unix()), metric, "pod="+s.pod.Name, "copy=read")
			s.agent.WaitMetric(s, float64(disk.Unix()), metric, "pod="+s.pod.Name, "copy=disk")
			s.agent.RequireSeriesEnd(s, func() { c.Reload(s) }, metric, "pod="+s.pod.Name)
			s.clears(api.CredentialExpiring)
		})
	}
	n.each(t, "a token is not renewed", func(s *scene) {
		v := s.volume(sim.Projected, k(token(0.95)))
		s.pod.Run(s, "poll", v)
		s.opens(api.CredentialExpiring, api.NotRenewed, api.Warning)
		s.swap(v, k(token(0)))
		s.clears(api.CredentialExpiring)
	})
	n.each(t, "a token is read only at start-up", func(s *scene) {
		v := s.volume(sim.Projected, k(token(0.95)))
		s.pod.Run(s, "read-once", v)
		s.hop(api.HopRead, api.OK)
		s.swap(v, k(token(0)))
		s.opens(api.CredentialExpiring, api.NotReloaded, api.Info)
		s.outwait()
	})
	n.each(t, "a certificate is frozen in a subPath", func(s *scene) {
		old, _ := certificate(s, 0.95)
		renewed, _ := certificate(s, 0)
		v := s.volume(sim.Secret, k(old))
		c := s.subPath("poll", v)
		s.hop(api.HopRead, api.OK)
		s.swap(v, k(renewed))
		s.opens(api.SubPathStale, api.Frozen, api.Warning)
		s.opens(api.CredentialExpiring, api.NotReloaded, api.Warning) // Nothing hides it.
		c.Restart(s)
		s.clears(api.SubPathStale, api.CredentialExpiring)
	})
	n.each(t, "an old certificate has long to live", func(s *scene) {
		s.keepsOldCertificate(0.8)
		s.opens(api.ReloadMissed, api.ReadOnce, api.Info)
		s.lacks(api.CredentialExpiring)
	})
	n.each(t, "an odd date costs one key its expiry", func(s *scene) {
		old, _ := certificate(s, 0.95)
		v := s.volume(sim.Secret, sim.Files{"k": old, "odd": oddDate})
		s.pod.Run(s, "read-once", v)
		s.opens(api.CredentialExpiring, api.NotRenewed, "")
		if keys := s.seen(v).Keys; len(keys) != 2 || keys[0].Unparsed != "" || keys[1].Unparsed == "" {
			s.Errorf("want a reason for the odd key alone, have %+v", keys)
		}
	})
	n.each(t, "malformed credentials are none", func(s *scene) {
		old, _ := certificate(s, 0.99)
		v := s.volume(sim.Secret, sim.Files{
			"cut":     old[:len(old)/2],
			"garbled": "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n",
			"dotted":  "a.b.c",
			"empty":   "",
		})
		s.start("app", v, sim.Shell("cat /config/* >/dev/null; exec sleep 1000")...)
		s.hop(api.HopRead, api.OK)
		s.outwait()
		s.lacks(api.CredentialExpiring)
	})
}
