//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/mountsight/mountsight/pkg/api"
)

// In these rows the process that serves is not the container's first: it is a
// forked worker, a daemon or a supervisor's child.

func workerRows() []programRow {
	return slices.Concat(rejectedRows(), nginxProcessRows(), apacheRows(), phpRows(), supervisorRows())
}

const oldWorker = "ReloadMissed/OldWorker"

// spoiled adds a line that the program rejects to every version but the first.
func spoiled(keys versionedKeys) versionedKeys {
	return func(t *testing.T, version int) data {
		all := keys(t, version)
		if version > firstVersion {
			all["key"] += "\nnonsense;\n"
		}
		return all
	}
}

func rejectedRows() []programRow {
	// Gunicorn ends on a SIGHUP that it cannot apply. On SIGUSR2 it starts a second master, which ends alone.
	const (
		gunicorn = "gunicorn --bind 127.0.0.1:8080 --pid /shared/pid --preload --env KEY_FILE=/config/key " +
			"--pythonpath /programs/python strict; exec sleep inf"
		upgrade = "old=$(cat /shared/pid); kill -USR2 $old"
		retire  = "until [ -s /shared/pid.2 ]; do sleep 0.2; done; kill $old"
	)
	return slices.Concat(
		rowsOf(nginxProgram, spoiled(nginxKey), askFrontPage,
			programRow{
				id: "rejected", setUp: "A sidecar sends SIGHUP; the master rejects the file", quick: true,
				command: runNginx + keyFile, sidecar: onSwap(hangUp),
				truth: followsNone, warns: api.ReloadMissed, finding: oldWorker, blames: "nginx",
			}),
		rowsOf(haproxyProgram, spoiled(markedKey(haproxyConfig)), askFrontPage,
			programRow{
				id: "rejected", setUp: "A sidecar sends SIGUSR2; the master rejects the file",
				command: runHAProxy, sidecar: onSwap("kill -USR2 $(cat /shared/pid)"),
				truth: followsNone, warns: api.ReloadMissed, finding: oldWorker, blames: "haproxy",
			}),
		rowsOf(gunicornProgram, markedKey("MARK"), askFrontPage,
			programRow{
				id: "upgrade", setUp: "`--preload`; a sidecar starts a new master with SIGUSR2, and ends the old one",
				command: gunicorn, sidecar: onSwap(upgrade + "; " + retire),
				truth: followsBoth, slowStart: true,
			},
			programRow{
				id: "rejected", setUp: "The new master rejects the file and ends, so the old one stays",
				keys: spoiled(markedKey("MARK")), command: gunicorn, sidecar: onSwap(upgrade),
				truth: followsNone, blames: "gunicorn",
			}))
}

func nginxProcessRows() []programRow {
	const (
		startDaemon = "nginx -e stderr -c /config/key; "
		endless     = "add_header Mark MARK always; root /tmp; limit_rate 1k"
	)
	daemon := markedKey(strings.Replace(nginxConfig("return 200 MARK"), "daemon off", "daemon on", 1))
	logging := markedKey("error_log /shared/error.log notice; " +
		nginxConfig("access_log /shared/access.log; return 200 MARK"))
	return rowsOf(nginxProgram, nginxKey, askFrontPage,
		programRow{
			id: "draining", setUp: "A sidecar sends SIGHUP; an old worker sends an endless response", quick: true,
			keys:    markedKey(nginxConfig(endless)),
			command: "truncate -s 1G /tmp" + endlessPage + "; " + runNginx + keyFile, sidecar: onSwap(hangUp),
			truth: followsBoth, drains: true, finding: oldWorker, blames: "nginx",
		},
		programRow{
			id: "daemon", setUp: "`daemon on`, then `exec sleep inf`; a sidecar sends SIGHUP", quick: true,
			keys: daemon, command: startDaemon + "exec sleep inf", sidecar: onSwap(hangUp),
			truth: followsBoth,
		},
		programRow{
			id: "daemon-cat-loop", setUp: "`daemon on`, then a loop that runs `cat V/key`; the sidecar sends nothing",
			keys:    daemon,
			command: startDaemon + "while sleep 1; do cat /config/key >/dev/null; done", sidecar: "exec sleep inf",
			truth: followsNone, blames: "nginx",
		},
		programRow{
			id: "signal-refused", setUp: "The sidecar has another UID, so its SIGHUP is refused",
			command: runNginx + keyFile, sidecar: onSwap(hangUp + " || :"), otherUser: true,
			truth: followsNone, warns: api.ReloadMissed, blames: "nginx", says: []string{"sidecar", "EPERM"},
		},
		programRow{
			id: "log-tail", setUp: "A loop beside it sends SIGHUP; a sidecar runs `tail -F` on its logs",
			keys:    logging,
			command: onSwap(hangUp) + " & " + runNginx + keyFile,
			sidecar: "exec tail -F /shared/error.log /shared/access.log",
			truth:   followsBoth,
		})
}

func apacheRows() []programRow {
	const (
		config = `LoadModule mpm_prefork_module /usr/lib/apache2/modules/mod_mpm_prefork.so
LoadModule authz_core_module /usr/lib/apache2/modules/mod_authz_core.so
ServerName localhost
Listen 127.0.0.1:8080
PidFile /shared/pid
DefaultRuntimeDir /tmp
ErrorLog /tmp/log
StartServers 2
MinSpareServers 1
MaxRequestWorkers 2
DocumentRoot /tmp
ErrorDocument 404 "no such page in MARK"
`
		apache = "apache2 -d /tmp -f /config/key"
	)
	program := realProgram{id: "apache", name: "Apache", debian: "apache2-bin"}
	return rowsOf(program, markedKey(config), askSeveralTimes(askFrontPage),
		programRow{
			id: "graceful", setUp: "Prefork; a sidecar runs `apache2 -k graceful`",
			command: "exec " + apache + " -DFOREGROUND", sidecar: onSwap(apache + " -k graceful"),
			truth: followsBoth,
		},
		programRow{
			id: "configtest", setUp: "Prefork; a loop beside it only runs `apache2 -t`",
			command: onSwap(apache+" -t") + " & exec " + apache + " -DFOREGROUND",
			truth:   followsNone, blames: "apache2",
		})
}

func phpRows() []programRow {
	const (
		pool = `[global]
pid = /shared/pid
error_log = /tmp/log
[www]
listen = 127.0.0.1:9000
pm = static
`
		fpm = "php-fpm8.2"
		run = "exec " + fpm + " --no-php-ini --nodaemonize --force-stderr --fpm-config "
	)
	// One worker, so that the first request fills the only cache.
	readsEachTime := writeFile("/tmp/conf", pool+"pm.max_children = 1\nenv[KEY_FILE] = '/config/key'") +
		run + "/tmp/conf"
	visitor := "while sleep 1; do " + requestPHP("file") + " >/dev/null || :; done"
	return rowsOf(realProgram{id: "php", name: "PHP-FPM", debian: "php8.2-fpm"},
		markedKey(pool+"pm.max_children = 2\nenv[WORD] = MARK\n"), askPHP("setting"),
		programRow{
			id: "sidecar", setUp: "The key is the pool's configuration; a sidecar sends SIGUSR2",
			command: run + keyFile, sidecar: onSwap("kill -USR2 $(cat /shared/pid)"),
			truth: followsBoth,
		},
		programRow{
			id: "no-reload", setUp: "The key is the pool's configuration; nothing reloads it",
			command: run + keyFile,
			truth:   followsNone, blames: fpm,
		},
		programRow{
			id: "realpath-cache", setUp: "A request each second opens the key, by a cached path that is gone",
			keys: markedKey("MARK"), ask: askPHP("file"),
			command: readsEachTime + " -d realpath_cache_ttl=3600", sidecar: visitor,
			truth: followsNone, blames: fpm,
		},
		programRow{
			id: "no-realpath-cache", setUp: "The same with `realpath_cache_size=0`",
			keys: markedKey("MARK"), ask: askPHP("file"),
			command: readsEachTime + " -d realpath_cache_size=0", sidecar: visitor,
			truth: followsBoth,
		})
}

func supervisorRows() []programRow {
	const (
		nginx      = "nginx -e stderr -c /config/key"
		runTini    = "read -r pid _ </proc/self/stat; echo $pid >/shared/tini; exec tini -s -- "
		hangUpTini = "kill -HUP $(cat /shared/tini)"
		config     = `[supervisord]
nodaemon = true
logfile = /tmp/log
pidfile = /tmp/pid
[unix_http_server]
file = /shared/socket
[rpcinterface:supervisor]
supervisor.rpcinterface_factory = supervisor.rpcinterface:make_main_rpcinterface
[supervisorctl]
serverurl = unix:///shared/socket
[program:web]
startsecs = 0
command = ` + nginx
		control = "supervisorctl -c /shared/conf "
	)
	runSupervisord := writeFile("/shared/conf", config) + "exec supervisord -c /shared/conf"
	tini := realProgram{id: "tini", name: "nginx, tini", debian: "tini"}
	supervisord := realProgram{id: "supervisord", name: "nginx, supervisord", debian: "supervisor"}
	return slices.Concat(
		rowsOf(tini, nginxKey, askFrontPage,
			programRow{
				id: "forwards", setUp: "A sidecar sends SIGHUP to tini, which passes it on",
				command: runTini + nginx, sidecar: onSwap(hangUpTini),
				truth: followsBoth,
			},
			programRow{
				id: "shell-between", setUp: "The same, but a shell between them keeps the signal",
				command: runTini + "dash -c 'trap : HUP; " + nginx + "; :'", sidecar: onSwap(hangUpTini),
				truth: followsNone, blames: "nginx",
			}),
		rowsOf(supervisord, nginxKey, askFrontPage,
			programRow{
				id: "restart", setUp: "A sidecar runs `supervisorctl restart`",
				command: runSupervisord, sidecar: onSwap(control + "restart web"),
				truth: followsBoth,
			},
			programRow{
				id: "update", setUp: "A sidecar runs `supervisorctl update`, which restarts nothing",
				command: runSupervisord, sidecar: onSwap(control + "update"),
				truth: followsNone, blames: "nginx",
			}))
}
