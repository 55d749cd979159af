import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.UUID;
import org.redisson.Redisson;
import org.redisson.api.RLock;
import org.redisson.api.RScript;
import org.redisson.api.RedissonClient;
import org.redisson.client.codec.StringCodec;
import org.redisson.config.Config;
import org.redisson.config.ShardedSubscriptionMode;

/** Redisson's locks, and SET NX as Java services write it by hand. See ../peer.h. */
public final class Peer {
    private static final int PATIENCE_MS = 20000;
    private static final String OWNER = UUID.randomUUID().toString();
    private static final String RELEASE =
        "return redis.call('GET', KEYS[1]) == ARGV[1] and redis.call('DEL', KEYS[1]) or 0";

    private final RedissonClient client;
    private final Duration lease;

    private Peer(long leaseMs, String topology, String port) {
        String address = "redis://127.0.0.1:" + port;
        Config config = new Config().setNettyThreads(2).setThreads(2);
        config.setLockWatchdogTimeout(leaseMs);
        config.setSlavesSyncTimeout(PATIENCE_MS);
        switch (topology) {
            case "single" -> config.useSingleServer().setAddress(address).setTimeout(PATIENCE_MS)
                .setConnectionMinimumIdleSize(1);
            case "sentinel" -> config.useSentinelServers().setMasterName("locks")
                .addSentinelAddress(address).setCheckSentinelsList(false).setTimeout(PATIENCE_MS)
                .setMasterConnectionMinimumIdleSize(1).setSlaveConnectionMinimumIdleSize(1);
            case "cluster", "unsharded" -> config.useClusterServers().addNodeAddress(address)
                .setTimeout(PATIENCE_MS)
                .setShardedSubscriptionMode(topology.equals("cluster")
                    ? ShardedSubscriptionMode.AUTO : ShardedSubscriptionMode.OFF)
                .setMasterConnectionMinimumIdleSize(1).setSlaveConnectionMinimumIdleSize(1);
            default -> throw new IllegalArgumentException(topology);
        }
        client = Redisson.create(config);
        lease = Duration.ofMillis(leaseMs);
    }

    private RLock open(String kind, String name) {
        return switch (kind) {
            case "mutex" -> client.getLock(name);
            case "fenced" -> client.getFencedLock(name);
            case "read" -> client.getReadWriteLock(name).readLock();
            case "write" -> client.getReadWriteLock(name).writeLock();
            default -> throw new IllegalArgumentException(kind);
        };
    }

    private boolean tryLock(String kind, String name) {
        if (!kind.equals("plain")) return open(kind, name).tryLock();
        return client.getBucket(name, StringCodec.INSTANCE).setIfAbsent(OWNER, lease);
    }

    private void lock(String kind, String name) throws InterruptedException {
        if (!kind.equals("plain")) open(kind, name).lock();
        else while (!tryLock(kind, name)) Thread.sleep(1);
    }

    private boolean unlock(String kind, String name) {
        if (kind.equals("plain")) {
            return client.getScript(StringCodec.INSTANCE).<Long>eval(RScript.Mode.READ_WRITE,
                RELEASE, RScript.ReturnType.LONG, List.of(name), OWNER) == 1;
        }
        try {
            open(kind, name).unlock();
            return true;
        } catch (IllegalMonitorStateException notHeld) {
            return false;
        }
    }

    private long count(String kind, String name, Path file)
        throws IOException, InterruptedException {
        long cycles = 0;
        for (; !Files.exists(Path.of(file + ".stop")); cycles++) {
            lock(kind, name);
            long value = Long.parseLong(Files.readString(file));
            Thread.sleep(1);
            Files.writeString(file, Long.toString(value + 1));
            if (!unlock(kind, name)) throw new IllegalStateException("lost the lock");
            if (kind.equals("plain")) Thread.sleep(1);
        }
        return cycles;
    }

    private Object serve(String[] words) throws IOException, InterruptedException {
        String kind = words[1], name = words[2];
        switch (words[0]) {
            case "lock": lock(kind, name); return "locked";
            case "try": return tryLock(kind, name) ? "locked" : "busy";
            case "unlock": return unlock(kind, name) ? "unlocked" : "lost";
            case "count": return count(kind, name, Path.of(words[3]));
            case "token": return client.getFencedLock(name).lockAndGetToken();
            case "force": return open(kind, name).forceUnlock() ? "forced" : "free";
            default: throw new IllegalArgumentException(words[0]);
        }
    }

    /** Halts, because the client's threads would keep the JVM alive. */
    public static void main(String[] arguments) {
        try {
            Peer peer = new Peer(Long.parseLong(arguments[0]), arguments[1], arguments[2]);
            var input =
                new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
            System.out.println("ready");
            for (String line; (line = input.readLine()) != null;) {
                System.out.println(peer.serve(line.split(" ")));
            }
        } catch (IOException | InterruptedException | RuntimeException failure) {
            failure.printStackTrace();
            Runtime.getRuntime().halt(1);
        }
        Runtime.getRuntime().halt(0);
    }
}
