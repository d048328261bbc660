//go:build e2e

package e2e

import (
	"slices"

	"github.com/mountsight/mountsight/pkg/api"
)

// In these rows a library or a runtime does the watching, for a small server in
// test/programs.

func goRows() []programRow {
	const (
		runViper       = "exec /opt/viper --config /config/key"
		runCertwatcher = "exec /opt/certwatcher --cert /config/tls.crt --key /config/tls.key"
	)
	viper := realProgram{id: "viper", name: "Go, viper", module: "github.com/spf13/viper"}
	certwatcher := realProgram{
		id: "certwatcher", name: "Go, controller-runtime", module: "sigs.k8s.io/controller-runtime",
	}
	return slices.Concat(
		rowsOf(viper, markedKey("word: MARK"), askFrontPage,
			programRow{
				id: "watch", setUp: "`WatchConfig`",
				command: runViper + " --watch",
				truth:   followsBoth,
			},
			programRow{
				id: "no-watch", setUp: "Only `ReadInConfig`",
				command: runViper,
				truth:   followsNone, blames: "viper",
			}),
		rowsOf(certwatcher, markedKeyPair, askHandshake,
			programRow{
				id: "started", setUp: "`certwatcher`",
				command: runCertwatcher + " --watch",
				truth:   followsBoth,
			},
			programRow{
				id: "not-started", setUp: "`certwatcher` is made but never started",
				command: runCertwatcher,
				truth:   followsNone, blames: "certwatcher",
			}))
}

var javaProgram = realProgram{
	id: "java", name: "OpenJDK", debian: "openjdk-17-jdk-headless", etc: "/etc/java-17-openjdk",
}

const runJava = "exec java -Xmx128m -XX:TieredStopAtLevel=1 "

func javaRows() []programRow {
	const run = runJava + "/programs/java/Server.java /config/key "
	return rowsOf(javaProgram, markedKey("MARK"), askFrontPage,
		programRow{
			id: "data-link", setUp: "`WatchService`, acting on events for `..data`",
			command: run + "..data",
			truth:   followsBoth,
		},
		programRow{
			id: "key-name", setUp: "`WatchService`, acting on events for the key",
			command: run + "key",
			truth:   followsNone, blames: "java",
		})
}

func nodeRows() []programRow {
	const run = "exec node /programs/node/server.js /config/key "
	return rowsOf(realProgram{id: "node", name: "Node.js", debian: "nodejs"}, markedKey("MARK"), askFrontPage,
		programRow{
			id: "directory-watch", setUp: "`fs.watch` on the directory",
			command: run + configDir,
			truth:   followsBoth,
		},
		programRow{
			id: "file-watch", setUp: "`fs.watch` on the file",
			command: run + keyFile,
			truth:   followsFirst, warns: api.WatchLost, blames: "node",
		})
}

var gunicornProgram = realProgram{id: "gunicorn", name: "Python, Gunicorn", debian: "gunicorn"}

func pythonRows() []programRow {
	const (
		runWatchdog = "exec python3 /programs/python/watch.py /config/key "
		runGunicorn = "exec gunicorn --bind 127.0.0.1:8080 --workers 2 --pid /shared/pid " +
			"--env KEY_FILE=/config/key --chdir /programs/python wsgi"
	)
	watchdog := realProgram{id: "watchdog", name: "Python, watchdog", debian: "python3-watchdog"}
	return slices.Concat(
		rowsOf(watchdog, markedKey("MARK"), askFrontPage,
			programRow{
				id: "data-link", setUp: "Acts on events for `..data`",
				command: runWatchdog + "..data",
				truth:   followsBoth,
			},
			programRow{
				id: "key-name", setUp: "Acts on events for the key",
				command: runWatchdog + "key",
				truth:   followsNone, blames: "python3",
			}),
		rowsOf(gunicornProgram, markedKey("MARK"), askFrontPage,
			programRow{
				id: "sidecar", setUp: "Two workers read the key on import; a sidecar sends SIGHUP",
				command: runGunicorn, sidecar: onSwap(hangUp),
				truth: followsBoth, slowStart: true,
			},
			programRow{
				id: "preload", setUp: "The same with `--preload`, so new workers inherit the master's copy",
				command: runGunicorn + " --preload", sidecar: onSwap(hangUp),
				truth: followsNone, blames: "gunicorn",
			}))
}
