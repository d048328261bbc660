//go:build e2e

package e2e

import (
	"slices"
	"testing"
)

// In these rows a script reads the key, and the server gets it at second hand.

func entrypointRows() []programRow {
	return slices.Concat(templateRows(), copyAtStartRows(), builtConfigRows(), copyAtChangeRows(), valueRows(),
		keytoolRows())
}

func templateRows() []programRow {
	const (
		settings = "export TEMPLATES=/config OUTPUT=/tmp/conf.d PORT=8080\n"
		run      = "exec /programs/entrypoint/entrypoint.sh nginx -e stderr -c /tmp/conf"
		// A render fails if the kubelet removes the old files under it.
		render = "until /programs/entrypoint/render.sh; do sleep 0.2; done"
	)
	prepare := settings + writeFile("/tmp/conf", nginxHead+"include /tmp/conf.d/*.conf; }")
	template := func(_ *testing.T, version int) data {
		return data{"default.conf.template": nginxServer("${PORT}", "return 200 "+versionMark(version))}
	}
	envsubst := realProgram{id: "envsubst", name: "nginx, envsubst", debian: "gettext-base"}
	return rowsOf(envsubst, template, askFrontPage,
		programRow{
			id: "at-start", setUp: "The entrypoint renders `V/*.template`, as in nginx's image",
			command: prepare + run,
			truth:   followsNone, blames: "nginx",
		},
		programRow{
			id: "reload", setUp: "The same; a loop renders again and runs `nginx -s reload`",
			command: prepare + onSwap(render+"; nginx -e stderr -c /tmp/conf -s reload") + " & " + run,
			truth:   followsBoth,
		})
}

func copyAtStartRows() []programRow {
	// Bitnami's images prepare their files in a child script, which takes a while.
	setUpThenRun := func(place, conf string) string {
		return "dash -ec '" + place + " /config/key " + conf + "; sleep 5; echo done'; " + runNginx + conf
	}
	return rowsOf(nginxProgram, nginxKey, askFrontPage,
		programRow{
			id: "copy-exec", setUp: "A child script copies the key to `/tmp` and takes 5 s; then `exec`", quick: true,
			command: setUpThenRun("cp", "/tmp/conf"), slowStart: true,
			truth: followsNone, blames: "nginx", says: []string{"/tmp/conf"},
		},
		programRow{
			id: "copy-exec-hup", setUp: "The same into an emptyDir; a sidecar sends SIGHUP, which rereads the copy",
			command: setUpThenRun("cp", "/shared/conf"), sidecar: onSwap(hangUp), slowStart: true,
			truth: followsNone, blames: "nginx", says: []string{"/shared/conf"},
		},
		programRow{
			id: "link-exec-hup", setUp: "The same with a link in place of the copy",
			command: setUpThenRun("ln -s", "/shared/conf"), sidecar: onSwap(hangUp), slowStart: true,
			truth: followsBoth,
		},
		programRow{
			id: "restart-keeps-copy", setUp: "Copies the key to an emptyDir unless it is there; the container restarts",
			command: "[ -e /shared/conf ] || cp /config/key /shared/conf; " + runNginx + "/shared/conf", restarts: true,
			truth: followsNone, blames: "nginx",
		},
		programRow{
			id: "restart-copies", setUp: "Copies the key to an emptyDir at each start; the container restarts",
			command: "cp /config/key /shared/conf; " + runNginx + "/shared/conf", restarts: true,
			truth: followsBoth,
		})
}

// buildAndRun makes /tmp/conf and starts nginx on it. A subshell runs again, if any, after each update.
func buildAndRun(build, again string) string {
	if again != "" {
		return build + "; " + onSwap(again) + " & " + runNginx + "/tmp/conf"
	}
	return build + "; " + runNginx + "/tmp/conf"
}

// builtConfigRows are those in which the process that opens the key does not create the copy.
func builtConfigRows() []programRow {
	const (
		pipe   = "cat /config/key | sed s/PORT/8080/ >/tmp/conf"
		concat = "cat /tmp/head >/tmp/conf; cat /config/key >>/tmp/conf; echo '}' >>/tmp/conf"
	)
	head := writeFile("/tmp/head", nginxHead)
	server := markedKey(nginxServer("8080", "return 200 MARK"))
	return rowsOf(nginxProgram, nginxTemplate, askFrontPage,
		programRow{
			id: "pipe", setUp: "`cat V/key \\| sed >conf`, then `exec`",
			command: buildAndRun(pipe, ""),
			truth:   followsNone, blames: "nginx",
		},
		programRow{
			id: "pipe-reload", setUp: "The same; a loop builds it again and sends SIGHUP",
			command: buildAndRun(pipe, pipe+"; "+hangUp),
			truth:   followsBoth,
		},
		programRow{
			id: "append", setUp: "`cat V/key >>conf`, then `exec`",
			keys: server, command: head + buildAndRun(concat, ""),
			truth: followsNone, blames: "nginx",
		},
		programRow{
			id: "append-reload", setUp: "The same; a loop builds it again and sends SIGHUP",
			keys: server, command: head + buildAndRun(concat, concat+"; "+hangUp),
			truth: followsBoth,
		})
}

func copyAtChangeRows() []programRow {
	const copyKey = "cp /config/key /tmp/conf"
	renderAfter := func(seconds string) string {
		return "text=$(sed s/PORT/8080/ /config/key); sleep " + seconds +
			`; echo "$text" >/shared/new; mv /shared/new /shared/conf`
	}
	return rowsOf(nginxProgram, nginxKey, askFrontPage,
		programRow{
			id: "recopy-only", setUp: "A loop beside it copies each change to `/tmp` and sends nothing", quick: true,
			command: buildAndRun(copyKey, copyKey),
			truth:   followsNone, blames: "nginx",
		},
		programRow{
			id: "recopy-reload", setUp: "A loop beside it copies each change to `/tmp` and sends SIGHUP", quick: true,
			command: buildAndRun(copyKey, copyKey+"; "+hangUp),
			truth:   followsBoth,
		},
		programRow{
			id: "slow-render-only", setUp: "A sidecar writes its render 8 s after its read, and sends nothing",
			keys: nginxTemplate, command: runRendered, copyOnly: true, slowStart: true,
			sidecar: renderAfter("8") + "; " + onSwap(renderAfter("8")),
			truth:   followsNone,
		},
		programRow{
			// At 8 s a change would outlast the grace, and a finding would be right.
			id: "slow-render-reload", setUp: "It takes 8 s at its start and 2 s for a change, and sends SIGHUP",
			keys: nginxTemplate, command: runRendered, copyOnly: true, slowStart: true,
			sidecar: renderAfter("8") + "; " + onSwap(renderAfter("2")+"; "+hangUp),
			truth:   followsBoth,
		})
}

// valueRows are those in which no file lies between the key and the server.
func valueRows() []programRow {
	const (
		respond  = `caddy respond --listen 127.0.0.1:8080 "$word"`
		lighttpd = "lighttpd -D -f /tmp/conf"
	)
	restartOnSwap := func(server string) string {
		return "start() { word=$(cat /config/key); " + server + " & server=$!; }; " +
			"inotifywait -m -e moved_to /config | " +
			"{ start; while read -r _; do kill $server; wait $server || :; start; done; }"
	}
	conf := writeFile("/tmp/conf", lighttpdConfig("env.WORD"))
	return slices.Concat(
		rowsOf(caddyProgram, markedKey("MARK\n"), askFrontPage,
			programRow{
				id: "slow-argument", setUp: "A subshell reads the key and prints it 5 s later; it becomes an argument",
				command: "word=$(read -r line </config/key; sleep 5; echo $line); exec " + respond, slowStart: true,
				truth: followsNone, blames: "caddy",
			},
			programRow{
				id: "argument-restart", setUp: "`$(cat V/key)` is an argument; a loop starts it anew at each change",
				command: restartOnSwap(respond),
				truth:   followsBoth,
			}),
		rowsOf(lighttpdProgram, markedKey("MARK"), askFrontPage,
			programRow{
				id: "variable", setUp: "`export WORD=$(cat V/key)`, then `exec`",
				command: conf + "export WORD=$(cat /config/key); exec " + lighttpd,
				truth:   followsNone, blames: "lighttpd",
			},
			programRow{
				id: "variable-restart", setUp: "The same; a loop starts it anew at each change",
				command: conf + restartOnSwap("WORD=$word "+lighttpd),
				truth:   followsBoth,
			}))
}

func keytoolRows() []programRow {
	const (
		importCert = "keytool -J-XX:TieredStopAtLevel=1 -importcert -noprompt -alias ca -file /config/ca.crt " +
			"-storetype JKS -storepass changeit -keystore /tmp/new; mv /tmp/new /tmp/trust"
		run = runJava + "/programs/java/TrustStore.java /tmp/trust"
	)
	authority := func(t *testing.T, version int) data { return data{"ca.crt": markedKeyPair(t, version)["tls.crt"]} }
	return rowsOf(javaProgram, authority, askFrontPage,
		programRow{
			id: "keytool", setUp: "`keytool -importcert`, then `exec java`, which watches its trust store",
			command: importCert + "; " + run, slowStart: true,
			truth: followsNone, blames: "java",
		},
		programRow{
			id: "keytool-again", setUp: "The same; a loop runs `keytool` at each change",
			command: importCert + "; " + onSwap(importCert) + " & " + run, slowStart: true,
			truth: followsBoth,
		})
}
