// redsync, on one server or as Redlock over several. See ../peer.h.
package main

import (
	"bufio"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/go-redsync/redsync/v4"
	pools "github.com/go-redsync/redsync/v4/redis"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A release is judged by its majority: redsync also reports each server that it never had.
func unlock(mutex *redsync.Mutex) bool {
	held, _ := mutex.Unlock()
	return held
}

func count(mutex *redsync.Mutex, file string) int {
	for cycles := 0; ; cycles++ {
		if _, err := os.Stat(file + ".stop"); err == nil {
			return cycles
		}
		must(0, mutex.Lock())
		value := must(strconv.Atoi(string(must(os.ReadFile(file)))))
		time.Sleep(time.Millisecond)
		must(0, os.WriteFile(file, []byte(strconv.Itoa(value+1)), 0o600))
		if !unlock(mutex) {
			panic("lost the lock")
		}
		time.Sleep(time.Millisecond)
	}
}

func serve(mutex *redsync.Mutex, words []string) any {
	switch {
	case words[0] == "count":
		return count(mutex, words[3])
	case words[0] == "lock":
		return must("locked", mutex.Lock())
	case words[0] == "try" && mutex.TryLock() == nil:
		return "locked"
	case words[0] == "try":
		return "busy"
	case unlock(mutex):
		return "unlocked"
	}
	return "lost"
}

func main() {
	lease := time.Duration(must(strconv.Atoi(os.Args[1]))) * time.Millisecond
	var servers []pools.Pool
	for _, port := range os.Args[2:] {
		client := redis.NewClient(&redis.Options{Addr: "127.0.0.1:" + port, MaxRetries: -1})
		servers = append(servers, goredis.NewPool(client))
	}
	locks, mutexes := redsync.New(servers...), map[string]*redsync.Mutex{}
	fmt.Println("ready")
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		words := strings.Fields(input.Text())
		name := words[2]
		if mutexes[name] == nil {
			mutexes[name] = locks.NewMutex(name, redsync.WithExpiry(lease),
				redsync.WithTries(math.MaxInt), redsync.WithTimeoutFactor(0.5),
				redsync.WithRetryDelay(time.Millisecond))
		}
		fmt.Println(serve(mutexes[name], words))
	}
}
