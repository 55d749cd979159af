import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicLong;
import org.redisson.api.RLock;
import org.redisson.api.RedissonClient;

/** One thread, or one chain of asynchronous calls, doing cycle after cycle with Redisson. */
final class Lane {
    static final int BUCKETS = 640;
    private static final VarHandle WORD =
        MethodHandles.byteBufferViewVarHandle(int[].class, ByteOrder.nativeOrder());
    private static final AtomicLong OWNERS = new AtomicLong();

    final long[] waits = new long[BUCKETS];
    long cycles, changes, violations;

    private final RedissonClient client;
    private final ByteBuffer board;
    private final String prefix, kind;
    private final int id, owner, lastOwner, sharers, depth, reads;
    private final long work, asyncOwner = OWNERS.decrementAndGet();
    private final boolean fresh;
    private RLock alone, shared;
    private boolean over, reading;
    private long asked;

    Lane(Map<String, String> job, RedissonClient client, ByteBuffer board, int id) {
        String names = job.get("names");
        this.client = client;
        this.board = board;
        this.id = id;
        prefix = job.get("name") + ":" + (names.equals("shared") ? 0 : id) + ":";
        kind = job.get("kind");
        fresh = names.equals("fresh");
        owner = names.equals("shared") || names.equals("unguarded") ? 0 : id * 64;
        lastOwner = owner + 4;
        sharers = owner + 8;
        depth = Integer.parseInt(job.get("depth"));
        reads = Integer.parseInt(job.get("reads"));
        work = Long.parseLong(job.get("work_us")) * 1000;
        open();
    }

    private void open() {
        String name = prefix + cycles;
        switch (kind) {
            case "mutex" -> alone = client.getLock(name);
            case "fair" -> alone = client.getFairLock(name);
            case "rw" -> {
                alone = client.getReadWriteLock(name).writeLock();
                shared = client.getReadWriteLock(name).readLock();
            }
            default -> throw new IllegalArgumentException(kind);
        }
    }

    private RLock ask() {
        if (fresh) open();
        reading = (cycles + id) * 37 % 100 < reads;
        asked = System.nanoTime();
        return reading ? shared : alone;
    }

    private void expect(int found, int wanted) {
        if (found != wanted) violations++;
    }

    private void inside(long end) {
        long granted = System.nanoTime();
        over = granted >= end;
        if (reading) {
            WORD.getAndAdd(board, sharers, 1);
            expect((int) WORD.getVolatile(board, owner), 0);
        } else {
            expect((int) WORD.getAndSet(board, owner, id), 0);
            expect((int) WORD.getVolatile(board, sharers), 0);
            if ((int) WORD.getAndSet(board, lastOwner, id) != id && !over) changes++;
        }
        while (work > 0 && System.nanoTime() < granted + work) Thread.onSpinWait();
        waits[Math.min((int) (16 * Math.log(granted - asked + 1) / Math.log(2)), BUCKETS - 1)]++;
        if (reading) WORD.getAndAdd(board, sharers, -1);
        else expect((int) WORD.getAndSet(board, owner, 0), id);
        if (!over) cycles++;
    }

    void runBlocking(long end) {
        while (!over) {
            RLock lock = ask();
            for (int i = 0; i < depth; i++) lock.lock();
            inside(end);
            for (int i = 0; i < depth; i++) lock.unlock();
        }
    }

    void runAsync(long end, CompletableFuture<Void> done) {
        RLock lock = ask();
        lock.lockAsync(asyncOwner)
            .thenCompose(held -> {
                inside(end);
                return lock.unlockAsync(asyncOwner);
            })
            .whenComplete((released, failure) -> {
                if (failure != null) done.completeExceptionally(failure);
                else if (over) done.complete(null);
                else runAsync(end, done);
            });
    }
}
