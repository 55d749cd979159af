#include "net/rig.h"

extern "C" {
#include "base/escape.h"
#include "net/info.h"
#include "net/reader.h"
#include "net/writer.h"
}

#include <random>

namespace
{

using std::string;

// Each reply and then any failure, from bytes that arrive `piece` at a time.
string read_all(const string &bytes, size_t piece)
{
    lk_reader_t reader = {};
    lk_error_t error = {};
    string result;
    const char *data = bytes.data();
    const char *const end = data + bytes.size();
    while (data < end && error.status == LK_OK) {
        redisReply *reply = nullptr;
        lk_reader_take(&reader, &data, data + MIN(piece, size_t(end - data)), &reply, &error);
        if (reply) {
            result += reply_text(reply) + ";";
            lk_reader_free_reply(reply);
        }
    }
    lk_reader_reset(&reader);
    return result + error.message;
}

string repeat(const string &text, int64_t count)
{
    string all;
    while (count-- > 0)
        all += text;
    return all;
}

void random_reply(std::mt19937 &random, int depth, string &bytes, string &text)
{
    const string number = std::to_string(static_cast<int32_t>(random()));
    const string bulk = repeat("\r\n$*", random() % 4) + string(random() % 3, '\0');
    const std::pair<string, string> leaves[] = {
        {":" + number, number}, {"+" + number, "+" + number},
        {"-E", "-E"},           {"$-1", "nil"},
        {"*-1", "nil"},         {"$" + std::to_string(bulk.size()) + "\r\n" + bulk, bulk}};
    const size_t kind = random() % (depth < LK_REPLY_DEPTH_MAX - 1 ? 10 : 6);
    if (kind < 6) {
        bytes += leaves[kind].first + "\r\n";
        text += leaves[kind].second;
        return;
    }
    const size_t count = random() % 4;
    bytes += "*" + std::to_string(count) + "\r\n";
    text += "[";
    for (size_t i = 0; i < count; i++) {
        text += i > 0 ? "," : "";
        random_reply(random, depth + 1, bytes, text);
    }
    text += "]";
}

TEST(Reader, ReadsAnyRepliesHoweverTheyAreCut)
{
    std::mt19937 random(3);
    string bytes, text;
    for (int i = 0; i < 2000; i++) {
        random_reply(random, 0, bytes, text);
        text += ";";
    }
    for (const size_t piece : {1, 2, 3, 7, 16384})
        EXPECT_TRUE(read_all(bytes, piece) == text) << piece;
}

TEST(Reader, RefusesWhatIsNotResp2AfterTheRepliesBeforeIt)
{
    for (const char *bytes : {"%1\r\n", "_\r\n", "\x15\x03\x01", "+a\nb", "+a\rb", ":\r\n",
                              ":1x\r\n", ":9223372036854775808\r\n", "$\r\n\r\n", "$x", "$-2",
                              "$1-\r\n", "$1\r\nab", "*-2", "*\r\n", "*1\r\n#t\r\n"})
        for (const size_t piece : {1, 100})
            EXPECT_TRUE(contains(read_all(string(":1\r\n") + bytes, piece), "1;malformed reply: "))
                << bytes;
}

TEST(Reader, ReadsTheWholeRangeOfIntegers)
{
    EXPECT_EQ(read_all(":9223372036854775807\r\n:-9223372036854775808\r\n:-1\r\n", 3),
              "9223372036854775807;-9223372036854775808;-1;");
    for (const char *bytes : {":-9223372036854775809", ":-\r\n", ":--1"})
        EXPECT_TRUE(contains(read_all(bytes, 100), "malformed")) << bytes;
}

TEST(Reader, RefusesASizeAsSoonAsItIsDeclared)
{
    EXPECT_EQ(read_all("*1048576\r\n", 100), "");
    EXPECT_EQ(read_all("*1048577", 100), "reply too large: more than 1048576 elements");
    EXPECT_TRUE(contains(read_all("*600000\r\n*600000\r\n", 100), "elements"));
    EXPECT_TRUE(contains(read_all("$99999999999999999999999", 100), "67108864 bytes"));
    EXPECT_EQ(read_all(repeat("*1\r\n", 8) + ":1\r\n", 100), "[[[[[[[[1]]]]]]]];");
    EXPECT_TRUE(contains(read_all(repeat("*1\r\n", 9), 100), "8 nested arrays"));
}

TEST(Reader, RefusesAReplyThatOutgrowsTheLimitInParts)
{
    const string half = "$33554432\r\n" + string(32 << 20, 'x') + "\r\n";
    EXPECT_EQ(read_all("*2\r\n" + half + half, SIZE_MAX),
              "reply too large: more than 67108864 bytes");
}

TEST(Reader, CountsEachReplyAfresh)
{
    const string reply = "*600000\r\n" + repeat(":1\r\n", 600000);
    EXPECT_FALSE(contains(read_all(reply + "*600000\r\n", 16384), "too large"));
}

TEST(Writer, FramesAsHiredisDoesWhateverIsTakenMeanwhile)
{
    std::mt19937 random(4);
    lk_writer_t writer = {};
    const string filler(300000, 'x');
    string expected, written;
    for (int round = 0; round < 500; round++) {
        const size_t sizes[] = {0, 1, 9, 10, 99, 100, 1000, round == 250 ? filler.size() : 7};
        std::vector<const char *> argv(1 + random() % 12, filler.c_str());
        std::vector<size_t> lengths;
        while (lengths.size() < argv.size())
            lengths.push_back(sizes[round == 250 ? 7 : random() % 8]);
        lk_writer_append(&writer, argv.size(), argv.data(), lengths.data());
        char *framed = nullptr;
        const auto size = redisFormatCommandArgv(&framed, argv.size(), argv.data(), lengths.data());
        expected.append(framed, size);
        redisFreeCommand(framed);

        const size_t left = writer.end - writer.start;
        const size_t taken = round % 10 == 9 ? left : random() % left;
        written.append(writer.data + writer.start, taken);
        lk_writer_advance(&writer, taken);
    }
    EXPECT_TRUE(written == expected);
    EXPECT_LT(writer.capacity, filler.size());
    lk_writer_reset(&writer);
}

TEST(Escape, EachStyleKeepsPrintableTextAndSpellsOutTheRest)
{
    const auto escaped = [](lk_escape_style_t style) {
        GString *out = g_string_new("");
        lk_escape_append(out, "\u00e9\"\\\n\xff\u202e\U000e0001\xc3", style);
        return adopt_text(g_string_free(out, FALSE));
    };
    EXPECT_EQ(escaped(LK_ESCAPE_TEXT), R"(é"\\x0a\xff\xe2\x80\xae\xf3\xa0\x80\x81\xc3)");
    EXPECT_EQ(escaped(LK_ESCAPE_PROMETHEUS),
              R"(é\"\\\n\\xff\\xe2\\x80\\xae\\xf3\\xa0\\x80\\x81\\xc3)");
    EXPECT_EQ(escaped(LK_ESCAPE_JSON), "é\\\"\\\\\\u000a\ufffd\\u202e\\udb40\\udc01\ufffd");
}

TEST(Info, FindsWholeFieldsOnly)
{
    const char *info = "# Server\r\nold_role:x\r\nroles:y\r\nrole:master\r\nempty:\r\n7:7.0.15\r\n"
                       "lag:-3";
    char value[5];
    EXPECT_TRUE(lk_info_text(info, "role", value, sizeof value));
    EXPECT_STREQ(value, "mast");
    EXPECT_FALSE(lk_info_text(info, "ole", value, sizeof value));
    EXPECT_STREQ(value, "");
    EXPECT_EQ(lk_info_number(info, "7", 42), 7);
    EXPECT_EQ(lk_info_number(info, "lag", 42), -3);
    for (const char *field : {"empty", "role", "absent"})
        EXPECT_EQ(lk_info_number(info, field, 42), 42);
}

} // namespace
