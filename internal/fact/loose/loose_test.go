package loose_test

import (
	"testing"

	"github.com/mountsight/mountsight/internal/fact"
	"github.com/mountsight/mountsight/internal/fact/layout"
	"github.com/mountsight/mountsight/internal/fact/loose"
)

func TestWhichFilesAreRead(t *testing.T) {
	shared := func(name string) *fact.Site { return &fact.Site{Name: name, Type: layout.EmptyDir, Shared: true} }
	opened, old := loose.Signs{Opened: true}, loose.Signs{Listed: true, Old: true}
	static := &fact.Site{Type: layout.Other}
	for _, c := range []struct {
		site         *fact.Site
		signs        loose.Signs
		read, unread []string
	}{
		{
			shared("work"), opened,
			[]string{"db", "orders-db", "config.json", "catalog", "login", "templates/a.yaml", "tmp/tls.crt", "a/b/c/d"},
			[]string{"log", "access.log", "app.log.1", "error_log", "x.pid", "x.db", "x.sqlite", "x.db-wal", "logs/x", "x~", "a/b/c/d/e"},
		},
		{shared("work"), old, []string{"tls.crt", "svid.pem", "token", ".vault-token"}, []string{"config.json", "cache/1.key", "tls.crt.tmp"}},
		{shared("work"), loose.Signs{Opened: true, Crowded: true}, []string{"tls.crt"}, []string{"config.json"}},
		{shared("nginx-cache"), opened, []string{"tls.crt"}, []string{"page"}},
		{shared("vault-secrets"), old, []string{"database"}, []string{"agent.log"}},
		{shared("vault-secrets"), loose.Signs{Listed: true}, []string{"tls.key"}, []string{"database"}},
		{&fact.Site{Name: "certs", Type: layout.EmptyDir}, old, nil, []string{"tls.crt", "database"}},
		{&fact.Site{Name: "tmp", Type: layout.EmptyDir, Asked: true}, loose.Signs{}, []string{"database"}, []string{"x.log"}},
		{&fact.Site{Type: layout.CSI}, loose.Signs{}, []string{"prod_db", "access_log"}, nil},
		{static, opened, []string{"apiserver.crt", "admin.conf"}, []string{"ca.key"}},
		{static, loose.Signs{Opened: true, Crowded: true}, nil, []string{"root.pem"}},
	} {
		for want, keys := range map[bool][]string{true: c.read, false: c.unread} {
			for _, key := range keys {
				if loose.Takes(c.site, key, c.signs) != want {
					t.Errorf("%s in %+v with %+v: want %v", key, *c.site, c.signs, want)
				}
			}
		}
	}
}
