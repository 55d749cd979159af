import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.RandomAccessFile;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import org.redisson.Redisson;
import org.redisson.api.RedissonClient;
import org.redisson.config.Config;

/** The benchmark's worker for Redisson. See ../../README.md for the protocol. */
public final class Worker {
    private static final Map<String, RedissonClient> CLIENTS = new HashMap<>();
    private static final ExecutorService THREADS = Executors.newCachedThreadPool();
    private static final BufferedReader INPUT = new BufferedReader(new InputStreamReader(System.in));

    private static RedissonClient connect(String port) {
        Config config = new Config().setNettyThreads(Runtime.getRuntime().availableProcessors());
        config.setCheckLockSyncedSlaves(false).setTcpNoDelay(true);
        config.useSingleServer().setAddress("redis://127.0.0.1:" + port).setConnectionMinimumIdleSize(1)
            .setConnectionPoolSize(128);
        return Redisson.create(config);
    }

    private static List<Lane> closeClients() {
        CLIENTS.values().forEach(RedissonClient::shutdown);
        CLIENTS.clear();
        return List.of();
    }

    private static List<Lane> prepare(Map<String, String> job) throws IOException {
        ByteBuffer board;
        try (RandomAccessFile file = new RandomAccessFile(job.get("board"), "rw")) {
            board = file.getChannel().map(FileChannel.MapMode.READ_WRITE, 0, file.length());
        }
        int each = Integer.parseInt(job.get("lanes"));
        int first = Integer.parseInt(job.get("first"));
        String port = job.get("port");
        List<Lane> lanes = new ArrayList<>();
        for (int process = first; process < Integer.parseInt(job.get("processes")); process++) {
            RedissonClient client = CLIENTS.computeIfAbsent(port + "/" + process, key -> connect(port));
            for (int i = 1; i <= each; i++) lanes.add(new Lane(job, client, board, process * each + i));
        }
        return lanes;
    }

    private static CompletableFuture<Void> start(Lane lane, boolean async, long end) {
        if (!async) return CompletableFuture.runAsync(() -> lane.runBlocking(end), THREADS);
        CompletableFuture<Void> done = new CompletableFuture<>();
        lane.runAsync(end, done);
        return done;
    }

    private static void report(List<Lane> lanes) {
        long[] waits = new long[Lane.BUCKETS];
        Arrays.setAll(waits, bucket -> lanes.stream().mapToLong(lane -> lane.waits[bucket]).sum());
        System.out.println(String.format(
            "{\"cycles\":%s,\"waits\":%s,\"changes\":%s,\"violations\":%s}",
            lanes.stream().map(lane -> lane.cycles).toList(), Arrays.toString(waits),
            lanes.stream().mapToLong(lane -> lane.changes).sum(),
            lanes.stream().mapToLong(lane -> lane.violations).sum()));
    }

    private static void serve() throws IOException {
        System.out.println(Redisson.class.getPackage().getImplementationVersion() + " on Java "
            + Runtime.version().feature() + ", parallel GC, a Netty thread for each core,"
            + " no replica check, up to 128 connections");
        for (String line; (line = INPUT.readLine()) != null;) {
            Map<String, String> job = new HashMap<>();
            for (String field : line.split(" ")) job.put(field.split("=")[0], field.split("=", 2)[1]);
            List<Lane> lanes = job.get("verb").equals("close") ? closeClients() : prepare(job);
            System.out.println("ready");
            long end = Long.parseLong(INPUT.readLine().substring("go ".length()));
            boolean async = job.get("asynchronous").equals("1");
            lanes.stream().map(lane -> start(lane, async, end)).toList().forEach(CompletableFuture::join);
            report(lanes);
        }
    }

    /** Halts, because the clients' threads would keep the JVM alive. */
    public static void main(String[] arguments) {
        try {
            serve();
        } catch (IOException | RuntimeException failure) {
            failure.printStackTrace();
            Runtime.getRuntime().halt(1);
        }
        Runtime.getRuntime().halt(0);
    }
}
