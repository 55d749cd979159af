#include "lane.h"
#include "verbs.h"

#include <glib.h>
#include <hiredis/hiredis.h>

static const char release_script[] =
    "if redis.call('get', KEYS[1]) == ARGV[1] then return redis.call('del', KEYS[1]) end return 0";

static redisReply *expect(const redisContext *redis, redisReply *reply, int type)
{
    if (!reply || reply->type != type)
        die("floor", reply ? "unexpected reply" : redis->errstr);
    return reply;
}

void run_floor(const job_t *job)
{
    redisContext *redis = redisConnect("127.0.0.1", (int)job->port);
    redisReply *sha =
        expect(redis, redisCommand(redis, "SCRIPT LOAD %s", release_script), REDIS_REPLY_STRING);
    char *token = g_uuid_string_random();
    lane_t *lane = lanes_new(job);
    char name[LANE_NAME_SIZE];

    lane->end_ns = job_await_go();
    while (!lane->over) {
        lane_name(lane, name);
        lane_ask(lane);
        freeReplyObject(expect(redis, redisCommand(redis, "SET %s %s NX PX 30000", name, token),
                               REDIS_REPLY_STATUS));
        lane_inside(lane);
        freeReplyObject(expect(redis,
                               redisCommand(redis, "EVALSHA %s 1 %s %s", sha->str, name, token),
                               REDIS_REPLY_INTEGER));
    }
    lanes_report(lane);
    g_free(token);
    freeReplyObject(sha);
    redisFree(redis);
}
