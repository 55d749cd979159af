package main

import (
	"context"
	"math"
	"runtime/debug"
	"strings"
	"time"

	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidislock"
)

const (
	lease           = 30 * time.Second
	rueidisPatience = 100 * time.Millisecond
)

// lockFunc waits for the named lock and returns the call that releases it.
type lockFunc func(name string) (unlock func())

var peers = map[string]struct {
	settings string
	connect  func(address string, manyNames bool) lockFunc
}{
	"redsync": {version("redsync/v4") + " on go-redis " + version("go-redis/v9") +
		", one server, retries every 1 ms, auto-pipelining over many names," +
		" no renewal", connectRedsync},
	"rueidislock": {version("rueidis") + ", KeyMajority 1, NoLoopTracking," +
		" a wait begun again after 100 ms", connectRueidis},
}

func version(module string) string {
	info, _ := debug.ReadBuildInfo()
	for _, dependency := range info.Deps {
		if strings.HasSuffix(dependency.Path, module) {
			return dependency.Version
		}
	}
	return "unknown"
}

func connectRedsync(address string, manyNames bool) lockFunc {
	plain := redis.NewClient(&redis.Options{Addr: address})
	var client redis.UniversalClient = plain
	if manyNames { // with one name, or one goroutine, it is slower
		client = must(plain.AutoPipeline())
	}
	locks := redsync.New(goredis.NewPool(client))
	return func(name string) func() {
		mutex := locks.NewMutex(name, redsync.WithExpiry(lease), redsync.WithTries(math.MaxInt),
			redsync.WithRetryDelay(time.Millisecond))
		must(0, mutex.Lock())
		return func() { must(mutex.Unlock()) }
	}
}

func connectRueidis(address string, _ bool) lockFunc {
	locker := must(rueidislock.NewLocker(rueidislock.LockerOption{
		ClientOption:   rueidis.ClientOption{InitAddress: []string{address}},
		KeyMajority:    1,
		KeyValidity:    lease,
		TryNextAfter:   time.Second,
		NoLoopTracking: true,
	}))
	return func(name string) func() {
		// Among several processes a waiter can miss its wake-up for good, so it starts afresh.
		for {
			wait, giveUp := context.WithCancel(context.Background())
			timer := time.AfterFunc(rueidisPatience, giveUp)
			_, unlock, err := locker.WithContext(wait, name)
			if timer.Stop() {
				return must(unlock, err)
			}
			if err == nil {
				unlock()
			}
		}
	}
}
