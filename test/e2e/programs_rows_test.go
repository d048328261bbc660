//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/mountsight/mountsight/pkg/api"
)

func programRows() []programRow {
	return slices.Concat(
		nginxRows(), nginxCopyRows(), caddyRows(), lighttpdRows(), haproxyRows(), prometheusRows(), databaseRows(),
		goRows(), javaRows(), nodeRows(), pythonRows(), entrypointRows(), workerRows())
}

// rowsOf gives rows what they have in common.
func rowsOf(program realProgram, keys versionedKeys, ask versionQuery, rows ...programRow) []programRow {
	for i := range rows {
		rows[i].program = program
		if rows[i].keys == nil {
			rows[i].keys = keys
		}
		if rows[i].ask == nil {
			rows[i].ask = ask
		}
	}
	return rows
}

// onSwap is a script that runs a command after each update, and opens no key itself.
func onSwap(command string) string {
	return "inotifywait -m -e moved_to /config | while read -r _; do " + command + "; done"
}

func writeFile(name, text string) string { return "cat >" + name + " <<'END'\n" + text + "\nEND\n" }

var (
	nginxProgram    = realProgram{id: "nginx", name: "nginx", debian: "nginx"}
	caddyProgram    = realProgram{id: "caddy", name: "Caddy", debian: "caddy"}
	lighttpdProgram = realProgram{id: "lighttpd", name: "lighttpd", debian: "lighttpd"}
	haproxyProgram  = realProgram{id: "haproxy", name: "HAProxy", debian: "haproxy"}
)

// nginxHead is a configuration up to its servers.
const nginxHead = `daemon off; pid /shared/pid; events {}
http {
  access_log off;
  client_body_temp_path /tmp; proxy_temp_path /tmp; fastcgi_temp_path /tmp; uwsgi_temp_path /tmp; scgi_temp_path /tmp;
`

func nginxServer(port, directive string) string {
	return "server { listen 127.0.0.1:" + port + "; " + directive + "; }\n"
}

func nginxConfig(directive string) string { return nginxHead + nginxServer("8080", directive) + "}" }

var (
	nginxKey      = markedKey(nginxConfig("return 200 MARK"))
	nginxTemplate = markedKey(nginxHead + nginxServer("PORT", "return 200 MARK") + "}")
)

const (
	runNginx    = "exec nginx -e stderr -c "
	runRendered = "until [ -e /shared/conf ]; do sleep 0.2; done; " + runNginx + "/shared/conf"
	hangUp      = "kill -HUP $(cat /shared/pid)"
)

func nginxRows() []programRow {
	return rowsOf(nginxProgram, nginxKey, askFrontPage,
		programRow{
			id: "sidecar", setUp: "A sidecar watches the directory and sends SIGHUP", quick: true,
			command: runNginx + keyFile, sidecar: onSwap(hangUp),
			truth: followsBoth,
		},
		programRow{
			id: "no-reload", setUp: "Nothing reloads it", quick: true,
			command: runNginx + keyFile,
			truth:   followsNone, blames: "nginx",
		},
		programRow{
			id: "file-watch", setUp: "A sidecar watches the file and sends SIGHUP", quick: true,
			command: runNginx + keyFile,
			sidecar: "inotifywait -m -e delete_self /config/key | while read -r _; do " + hangUp + "; done",
			truth:   followsFirst, warns: api.WatchLost, blames: "nginx",
		},
		programRow{
			id: "checksum-loop", setUp: "Nothing reloads it; a loop beside it runs `md5sum V/key`", quick: true,
			command: "while sleep 1; do md5sum /config/key; done & " + runNginx + keyFile,
			truth:   followsNone, blames: "nginx",
		},
		programRow{
			id: "launcher", setUp: "A script reads the key and execs it; a sidecar sends SIGHUP", quick: true,
			command: "read -r line </config/key; " + runNginx + keyFile, sidecar: onSwap(hangUp),
			truth: followsBoth,
		},
		programRow{
			id: "file-server", setUp: "Serves the key as a file, and is idle after 40 requests",
			keys: markedKey("MARK"), ask: askHTTP(8080, "/key"),
			command: writeFile("/tmp/conf", nginxConfig("root /config")) + runNginx + "/tmp/conf",
			truth:   followsBoth, onDemand: true,
		})
}

// nginxCopyRows are those in which nginx loads a copy of the key.
func nginxCopyRows() []programRow {
	const render = "sed s/PORT/8080/ /config/key >/shared/new; mv /shared/new /shared/conf"
	return rowsOf(nginxProgram, nginxTemplate, askFrontPage,
		programRow{
			id: "init-copy", setUp: "An init container copies the key into an emptyDir", quick: true,
			keys:    nginxKey,
			initial: "cp /config/key /shared/conf", command: runNginx + "/shared/conf", copyOnly: true,
			truth: followsNone, finding: "CopyStale/InitContainer", stuck: true,
		},
		programRow{
			id: "render-reload", setUp: "A sidecar renders the key into an emptyDir and sends SIGHUP", quick: true,
			command: runRendered, sidecar: render + "; " + onSwap(render+"; "+hangUp), copyOnly: true,
			truth: followsBoth,
		},
		programRow{
			id: "render-only", setUp: "A sidecar renders the key into an emptyDir and sends nothing", quick: true,
			command: runRendered, sidecar: render + "; " + onSwap(render), copyOnly: true,
			truth: followsNone, finding: "CopyStale/NotRead",
		})
}

func caddyRows() []programRow {
	const (
		config = "{\n\tadmin off\n}\n:{$PORT:8080} {\n\trespond MARK\n}\n"
		run    = " run --adapter caddyfile --config /config/key"
	)
	return rowsOf(caddyProgram, markedKey(config), askFrontPage,
		programRow{
			id: "watch", setUp: "`--watch`", quick: true,
			command: "exec caddy" + run + " --watch",
			truth:   followsBoth,
		},
		programRow{
			id: "two-workers", setUp: "Two processes in one container, of which one has `--watch`", quick: true,
			// The link gives the second process a name of its own.
			command: "ln -s /usr/bin/caddy /tmp/deaf-caddy; caddy" + run + " --watch & " +
				"PORT=8081 /tmp/deaf-caddy" + run + " & wait",
			ask:   askBothWorkers,
			truth: followsNone, blames: "deaf-caddy",
		},
		programRow{
			id: "argument", setUp: "A script reads the key and execs `caddy respond` with it as an argument",
			keys:    markedKey("MARK\n"),
			command: `read -r body </config/key; exec caddy respond --listen 127.0.0.1:8080 "$body"`,
			truth:   followsNone,
		})
}

func lighttpdConfig(tag string) string {
	return `server.document-root = "/tmp"
server.bind = "127.0.0.1"
server.port = 8080
server.tag = ` + tag + "\n"
}

func lighttpdRows() []programRow {
	// The helper is not the server's child: lighttpd waits for its children before it reloads.
	withHelper := func(signal string) string {
		return "lighttpd -D -f /config/key & server=$!; " +
			onSwap("lighttpd -tt -f /config/key; kill -"+signal+" $server")
	}
	return rowsOf(lighttpdProgram, markedKey(lighttpdConfig(`"MARK"`)), askFrontPage,
		programRow{
			id: "check-usr1", setUp: "A helper runs `lighttpd -tt` and sends SIGUSR1",
			command: withHelper("USR1"),
			truth:   followsBoth,
		},
		programRow{
			id: "check-hup", setUp: "A helper runs `lighttpd -tt` and sends SIGHUP, which only reopens logs",
			command: withHelper("HUP"),
			truth:   followsNone, blames: "lighttpd",
		})
}

const (
	haproxyConfig = `global
  maxconn 64
frontend web
  mode http
  timeout client 10s
  bind 127.0.0.1:8080
  http-request return status 200 content-type text/plain string MARK
`
	// On each reload the master execs itself, reads the key, rewrites its PID file,
	// forks a worker and execs itself again. The worker never opens the key.
	runHAProxy = "exec haproxy -W -db -p /shared/pid -f /config/key"
)

func haproxyRows() []programRow {
	return rowsOf(haproxyProgram, markedKey(haproxyConfig), askFrontPage,
		programRow{
			id: "sidecar", setUp: "Master and worker; a sidecar sends SIGUSR2",
			command: runHAProxy, sidecar: onSwap("kill -USR2 $(cat /shared/pid)"),
			truth: followsBoth,
		},
		programRow{
			id: "no-reload", setUp: "Master and worker; nothing reloads it",
			command: runHAProxy,
			truth:   followsNone, blames: "haproxy",
		})
}

func prometheusRows() []programRow {
	const run = "exec prometheus --web.enable-lifecycle --web.listen-address=127.0.0.1:8080 " +
		"--storage.tsdb.path=/tmp/data --config.file="
	reload := onSwap("busybox wget -qO- --post-data= http://127.0.0.1:8080/-/reload")
	runWithRules := writeFile("/tmp/conf", "rule_files: [/config/*.rules]") + run + "/tmp/conf"
	askRules := askHTTP(8080, "/api/v1/rules")
	return rowsOf(realProgram{id: "prometheus", name: "Prometheus", debian: "prometheus"},
		markedKey("global: {external_labels: {mark: MARK}}"), askHTTP(8080, "/api/v1/status/config"),
		programRow{
			id: "sidecar", setUp: "A sidecar posts to `/-/reload`",
			command: run + keyFile, sidecar: reload,
			truth: followsBoth,
		},
		programRow{
			id: "no-reload", setUp: "Nothing reloads it",
			command: run + keyFile,
			truth:   followsNone, blames: "prometheus",
		},
		programRow{
			id: "file-sd", setUp: "`file_sd_configs`, beside a key that does not change", quick: true,
			keys: markedTargets, ask: askHTTP(8080, "/api/v1/targets"),
			command: run + keyFile,
			truth:   followsBoth,
		},
		programRow{
			id: "rules-sidecar", setUp: "`rule_files: [V/*.rules]` gains a key; a sidecar posts to `/-/reload`",
			keys: oneMoreRuleFile, ask: askRules,
			command: runWithRules, sidecar: reload,
			truth: followsBoth,
		},
		programRow{
			id: "rules-no-reload", setUp: "`rule_files: [V/*.rules]` gains a key; nothing reloads it", quick: true,
			keys: oneMoreRuleFile, ask: askRules,
			command: runWithRules,
			truth:   followsNone, finding: "ReloadMissed/KeyAdded", blames: "prometheus",
		})
}

func markedTargets(_ *testing.T, version int) data {
	return data{
		"key":          "scrape_configs: [{job_name: self, file_sd_configs: [{files: [/config/targets.json]}]}]",
		"targets.json": `[{"targets": ["127.0.0.1:8080"], "labels": {"mark": "` + versionMark(version) + `"}}]`,
	}
}

// oneMoreRuleFile adds a key with each version, and changes none.
func oneMoreRuleFile(_ *testing.T, version int) data {
	keys := data{}
	for v := firstVersion; v <= version; v++ {
		keys[fmt.Sprintf("%d.rules", v)] = "groups: [{name: " + versionMark(v) + ", rules: [{record: one, expr: '1'}]}]"
	}
	return keys
}

func databaseRows() []programRow {
	const (
		postgresConfig = "lab.mark = 'MARK'\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''\n"
		initdb         = "initdb --no-sync --auth=trust /shared/data; "
		runPostgres    = "exec postgres -D /shared/data -c config_file=/config/key"
		runRedis       = "exec redis-server --bind 127.0.0.1 --save '' --tls-port 8080 --tls-auth-clients no " +
			"--tls-cert-file /config/tls.crt --tls-key-file /config/tls.key"
	)
	postgres := realProgram{id: "postgres", name: "PostgreSQL", debian: "postgresql-15", etc: "/etc/passwd"}
	redis := realProgram{id: "redis", name: "Redis", debian: "redis-server"}
	return slices.Concat(
		rowsOf(postgres, markedKey(postgresConfig), askPostgres,
			programRow{
				id: "sidecar", setUp: "A sidecar sends SIGHUP with `pg_ctl reload`",
				prepare: initdb, command: runPostgres, sidecar: onSwap("pg_ctl reload -D /shared/data"),
				truth: followsBoth,
			},
			programRow{
				// An idle session's process rereads the file only before its next statement.
				id: "idle-session", setUp: "The same, while a client holds an idle session",
				prepare: initdb, command: runPostgres,
				sidecar: "until pg_isready -h 127.0.0.1; do sleep 0.5; done; " +
					`psql -h 127.0.0.1 postgres -c '\! ` + onSwap("pg_ctl reload -D /shared/data") + "'",
				truth: followsBoth, slowStart: true,
			},
			programRow{
				id: "no-reload", setUp: "Nothing reloads it",
				prepare: initdb, command: runPostgres,
				truth: followsNone, blames: "postgres",
			}),
		rowsOf(redis, markedKeyPair, askHandshake,
			programRow{
				id: "sidecar", setUp: "TLS certificate; a sidecar sends `CONFIG SET tls-cert-file`",
				command: runRedis, sidecar: onSwap("redis-cli config set tls-cert-file /config/tls.crt"),
				truth: followsBoth,
			},
			programRow{
				id: "no-reload", setUp: "TLS certificate; nothing reloads it",
				command: runRedis,
				truth:   followsNone, blames: "redis-server",
			}))
}
