#include "topology/cluster/slot.h"

#include "topology/route.h"

#include <string.h>

enum {
    CRC_POLYNOMIAL = 0x1021, /* CRC-16/XMODEM */
    TAG_LENGTH = 4,
    LETTERS = 26
};

static uint16_t crc_table[256];
static pthread_once_t crc_once = PTHREAD_ONCE_INIT;
static char tags[LK_SLOT_COUNT][TAG_LENGTH];
static pthread_once_t tags_once = PTHREAD_ONCE_INIT;

static void fill_crc_table(void)
{
    for (unsigned byte = 0; byte < 256; byte++) {
        unsigned crc = byte << 8;
        for (int bit = 0; bit < 8; bit++)
            crc = (crc << 1) ^ ((crc & 0x8000) != 0 ? CRC_POLYNOMIAL : 0);
        crc_table[byte] = (uint16_t)crc;
    }
}

static uint16_t hash(const char *text, size_t length)
{
    uint16_t crc = 0;
    for (size_t i = 0; i < length; i++)
        crc = (uint16_t)((crc << 8) ^ crc_table[(crc >> 8) ^ (unsigned char)text[i]]);
    return crc % LK_SLOT_COUNT;
}

uint16_t lk_slot_of(const char *key, size_t length)
{
    pthread_once(&crc_once, fill_crc_table);
    const char *open = memchr(key, '{', length);
    if (open != NULL) {
        const char *tag = open + 1;
        const char *close = memchr(tag, '}', length - (size_t)(tag - key));
        if (close != NULL && close != tag)
            return hash(tag, (size_t)(close - tag));
    }
    return hash(key, length);
}

/* A slot's tag is the first of "aaaa", "baaa" and so on that hashes to it. Clients of different
 * releases must agree on it, so the order can never change. */
static void fill_tags(void)
{
    for (unsigned number = 0, missing = LK_SLOT_COUNT; missing > 0; number++) {
        char text[TAG_LENGTH];
        for (unsigned i = 0, rest = number; i < TAG_LENGTH; i++, rest /= LETTERS)
            text[i] = (char)('a' + rest % LETTERS);
        char *tag = tags[hash(text, TAG_LENGTH)];
        if (tag[0] == '\0') {
            memcpy(tag, text, TAG_LENGTH);
            missing--;
        }
    }
}

void lk_tag_of_slot(uint16_t slot, char *tag)
{
    pthread_once(&tags_once, fill_tags);
    memcpy(tag, tags[slot], TAG_LENGTH);
    tag[TAG_LENGTH] = '\0';
}

void lk_slot_tag(const char *key, size_t length, char tag[LK_SLOT_TAG_SIZE])
{
    lk_tag_of_slot(lk_slot_of(key, length), tag);
}
