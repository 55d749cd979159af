// The benchmark's worker for redis-semaphore. See ../../README.md for the protocol.
import fs from "node:fs";
import readline from "node:readline";
import { Redis } from "ioredis";
import { Mutex } from "redis-semaphore";

const BUCKETS = 640;
const OWNER = 0;
const LAST_OWNER = 1;
const OPTIONS = { lockTimeout: 30000, acquireTimeout: 600000, retryInterval: 1 };

/** @typedef {Record<string, string>} Job */
/** @typedef {{cycles: number[], waits: number[], changes: number, violations: number}} Result */

const now = () => Number(process.hrtime.bigint());

/**
 * Node has no mmap, so a slot that processes share is read and written through the board's file.
 * @param {Int32Array} slot @param {number | undefined} file @param {() => void} change
 */
function update(slot, file, change) {
  if (file !== undefined) fs.readSync(file, slot, 0, slot.byteLength, 0);
  change();
  if (file !== undefined) fs.writeSync(file, slot, 0, slot.byteLength, 0);
}

/**
 * @param {Job} job @param {Redis} redis @param {number} id @param {Int32Array} slot
 * @param {number | undefined} file @param {number} end @param {Result} result
 */
async function runLane(job, redis, id, slot, file, end, result) {
  const work = Number(job.work_us) * 1000;
  let cycles = 0;
  for (let over = false; !over; ) {
    const name = `${job.name}:${job.names === "shared" ? 0 : id}:${job.names === "fresh" ? cycles : 0}`;
    const mutex = new Mutex(redis, name, OPTIONS);
    const asked = now();
    await mutex.acquire();
    const granted = now();
    over = granted >= end;
    update(slot, file, () => {
      result.violations += Number(slot[OWNER] !== 0);
      result.changes += Number(!over && slot[LAST_OWNER] !== id);
      slot.fill(id);
    });
    // One thread runs every lane, so another can only be caught inside if this one gives way.
    if (Number(job.lanes) > 1) await null;
    while (work && now() < granted + work);
    update(slot, file, () => {
      result.violations += Number(slot[OWNER] !== id);
      slot[OWNER] = 0;
    });
    result.waits[Math.min(Math.floor(16 * Math.log2(granted - asked + 1)), BUCKETS - 1)]++;
    cycles += Number(!over);
    await mutex.release();
  }
  result.cycles.push(cycles);
}

/** @param {Job} job @param {Redis} redis @param {number} end @returns {Promise<Result>} */
async function run(job, redis, end) {
  const result = { cycles: [], waits: new Array(BUCKETS).fill(0), changes: 0, violations: 0 };
  const common = ["shared", "unguarded"].includes(job.names) ? new Int32Array(2) : undefined;
  const file = common && Number(job.processes) > 1 ? fs.openSync(job.board, "r+") : undefined;
  const lanes = Number(job.lanes);
  await Promise.all(
    Array.from({ length: lanes }, (_, i) => {
      const id = Number(job.first) * lanes + i + 1;
      return runLane(job, redis, id, common ?? new Int32Array(2), file, end, result);
    }),
  );
  if (file !== undefined) fs.closeSync(file);
  return result;
}

const manifest = fs.readFileSync(new URL("package.json", import.meta.url), "utf8");
const versions = JSON.parse(manifest).dependencies;
console.log(
  `${versions["redis-semaphore"]} on ioredis ${versions.ioredis} and Node ${process.version},`,
  "retries every 1 ms, auto-pipelining over many names",
);
/** @type {Redis | undefined} */
let redis;
/** @type {Job} */
let job = {};
for await (const line of readline.createInterface({ input: process.stdin })) {
  if (line.startsWith("go ")) {
    console.log(JSON.stringify(await run(job, /** @type {Redis} */ (redis), Number(line.slice(3)))));
    continue;
  }
  job = Object.fromEntries(line.split(" ").map((field) => field.split("=")));
  const enableAutoPipelining = job.lanes !== "1" && job.names !== "shared"; // else it is slower
  redis ??= new Redis(Number(job.port), "127.0.0.1", { enableAutoPipelining });
  await redis.ping();
  console.log("ready");
}
redis?.disconnect();
