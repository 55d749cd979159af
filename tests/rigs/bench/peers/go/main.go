// The benchmark's worker for redsync and rueidislock. See ../../README.md for the protocol.
package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

const buckets = 640

type slot struct {
	owner, lastOwner atomic.Int32
	_                [56]byte
}

type job map[string]string

type result struct {
	Cycles     []int64        `json:"cycles"`
	Waits      [buckets]int64 `json:"waits"`
	Changes    int64          `json:"changes"`
	Violations int64          `json:"violations"`
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func now() int64 {
	var t unix.Timespec
	must(0, unix.ClockGettime(unix.CLOCK_MONOTONIC, &t))
	return t.Nano()
}

func (j job) number(key string) int { return must(strconv.Atoi(j[key])) }

func runLane(j job, lock lockFunc, board []slot, id int, end int64) (cycles int64, r result) {
	name, s := fmt.Sprintf("%s:%d:0", j["name"], id), &board[id]
	switch j["names"] {
	case "shared":
		name, s = j["name"]+":0:0", &board[0]
	case "unguarded":
		s = &board[0]
	}
	fresh, work, me := j["names"] == "fresh", int64(j.number("work_us"))*1000, int32(id)
	for over := false; !over; {
		if fresh {
			name = fmt.Sprintf("%s:%d:%d", j["name"], id, cycles)
		}
		asked := now()
		unlock := lock(name)
		granted := now()
		over = granted >= end
		if s.owner.Swap(me) != 0 {
			r.Violations++
		}
		if s.lastOwner.Swap(me) != me && !over {
			r.Changes++
		}
		for work > 0 && now() < granted+work {
		}
		if s.owner.Swap(0) != me {
			r.Violations++
		}
		r.Waits[min(int(16*math.Log2(float64(granted-asked+1))), buckets-1)]++
		if !over {
			cycles++
		}
		unlock()
	}
	return cycles, r
}

func run(j job, lock lockFunc, board []slot, end int64) (total result) {
	var lanes sync.WaitGroup
	var tally sync.Mutex
	for i := range j.number("lanes") {
		lanes.Go(func() {
			cycles, r := runLane(j, lock, board, j.number("first")*j.number("lanes")+i+1, end)
			tally.Lock()
			defer tally.Unlock()
			total.Cycles = append(total.Cycles, cycles)
			total.Changes += r.Changes
			total.Violations += r.Violations
			for bucket, count := range r.Waits {
				total.Waits[bucket] += count
			}
		})
	}
	lanes.Wait()
	return total
}

func mapBoard(path string) []slot {
	file := must(os.OpenFile(path, os.O_RDWR, 0))
	defer file.Close()
	size := int(must(file.Stat()).Size())
	bytes := must(unix.Mmap(int(file.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED))
	return unsafe.Slice((*slot)(unsafe.Pointer(&bytes[0])), size/int(unsafe.Sizeof(slot{})))
}

func main() {
	peer := peers[os.Args[1]]
	fmt.Println(peer.settings)
	var board []slot
	var lock lockFunc
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		j := job{}
		for _, field := range strings.Fields(input.Text()) {
			key, value, _ := strings.Cut(field, "=")
			j[key] = value
		}
		if lock == nil {
			board = mapBoard(j["board"])
			lock = peer.connect("127.0.0.1:"+j["port"], j["lanes"] != "1" && j["names"] != "shared")
		}
		fmt.Println("ready")
		input.Scan()
		end := must(strconv.ParseInt(strings.TrimPrefix(input.Text(), "go "), 10, 64))
		fmt.Println(string(must(json.Marshal(run(j, lock, board, end)))))
	}
}
