// Command viper serves the setting "word" from a YAML file that spf13/viper loads.
package main

import (
	"flag"
	"fmt"
	"log"
	"net/http"
	"sync/atomic"

	"github.com/fsnotify/fsnotify"
	"github.com/spf13/viper"
)

func main() {
	file := flag.String("config", "", "the YAML file")
	watch := flag.Bool("watch", false, "call WatchConfig")
	flag.Parse()
	log.Fatal(run(*file, *watch))
}

func run(file string, watch bool) error {
	viper.SetConfigFile(file)
	viper.SetConfigType("yaml")
	if err := viper.ReadInConfig(); err != nil {
		return err
	}
	// Viper is not safe for concurrent use, so requests read a copy.
	var word atomic.Pointer[string]
	take := func() { word.Store(new(viper.GetString("word"))) }
	take()
	if watch {
		viper.OnConfigChange(func(fsnotify.Event) { take() })
		viper.WatchConfig()
	}
	return http.ListenAndServe("127.0.0.1:8080", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, *word.Load())
	}))
}
