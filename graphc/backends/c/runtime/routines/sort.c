/* Stable sorting. Elements of every dtype arrive as int64 keys that have the same order. */
#if GC_BITS == 64

#include <string.h>

#include "rows.h"

typedef struct {
    int64_t key, position;
} item;

enum { FEW = 24, MAX_BITS = 11 };

static void sort_by_insertion(item *items, int64_t count) {
    for (int64_t next = 1; next < count; next++) {
        item moving = items[next];
        int64_t at = next;
        for (; at > 0 && items[at - 1].key > moving.key; at--) items[at] = items[at - 1];
        items[at] = moving;
    }
}

static int bit_length(uint64_t value) { return 64 - __builtin_clzll(value); }

/* Puts the least `wanted` items in front, in order. A radix sort from the leading digit, whose buckets
 * divide the range that the keys really have: each level takes at least 5 bits off that range. */
static void sort_items(item *items, item *spare, int64_t count, int64_t wanted) {
    if (count <= FEW) {
        sort_by_insertion(items, count);
        return;
    }
    int64_t low = INT64_MAX, high = INT64_MIN;
    for (int64_t i = 0; i < count; i++) {
        low = items[i].key < low ? items[i].key : low;
        high = items[i].key > high ? items[i].key : high;
    }
    if (low == high) return;

    uint64_t base = low, range = high - base;
    int bits = bit_length(count) < MAX_BITS ? bit_length(count) : MAX_BITS;
    int shift = bit_length(range) > bits ? bit_length(range) - bits : 0;
    int64_t buckets = (range >> shift) + 1, places[buckets + 1];
    memset(places, 0, sizeof places);
    for (int64_t i = 0; i < count; i++) places[((items[i].key - base) >> shift) + 1]++;
    for (int64_t bucket = 0; bucket < buckets; bucket++) places[bucket + 1] += places[bucket];
    for (int64_t i = 0; i < count; i++) spare[places[(items[i].key - base) >> shift]++] = items[i];

    /* Neighbouring small buckets are finished together, in one pass of insertion. */
    int64_t start = 0, unfinished = 0;
    for (int64_t bucket = 0; start < wanted && start < count; start = places[bucket++]) {
        int64_t size = places[bucket] - start;
        if (size <= FEW) continue;
        sort_by_insertion(spare + unfinished, start - unfinished);
        sort_items(spare + start, items + start, size, wanted - start);
        unfinished = places[bucket];
    }
    sort_by_insertion(spare + unfinished, start - unfinished);
    memcpy(items, spare, start * sizeof(item));
}

/* Collects items among which are the least `wanted`, and returns their number. Whenever many have gathered,
 * the best of them set a bar, which most later keys fail. Equal keys stay in their order. */
static int64_t shortlist(item *items, const int64_t *keys, int64_t count, int64_t wanted) {
    int64_t room = 2 * wanted + FEW, size = 0, i = 0;
    for (; i < count && size < room; i++) items[size++] = (item){keys[i], i};
    while (i < count) {
        sort_items(items, items + count, size, wanted);
        size = wanted;
        for (int64_t bar = items[wanted - 1].key; i < count && size < room; i++)
            if (keys[i] < bar) items[size++] = (item){keys[i], i};
    }
    return size;
}

static int order_rows(void *const *arrays, const int64_t *parameters, int64_t first, int64_t last) {
    int64_t count = parameters[1], width = parameters[2], wanted = parameters[3];
    item *items = gc_allocate(2 * count * sizeof(item));
    if (!items) return GC_NO_MEMORY;
    for (int64_t row = first; row < last; row++) {
        const int64_t *keys = (const int64_t *)arrays[0] + row * count * width;
        int64_t *order = (int64_t *)arrays[1] + row * wanted;
        if (width == 1 && wanted > 0 && wanted < count / 16) {
            sort_items(items, items + count, shortlist(items, keys, count, wanted), wanted);
        } else {
            for (int64_t i = 0; i < count; i++) items[i].position = i;
            for (int64_t part = width - 1; part >= 0; part--) {
                for (int64_t i = 0; i < count; i++) items[i].key = keys[items[i].position * width + part];
                sort_items(items, items + count, count, part ? count : wanted);
            }
        }
        for (int64_t i = 0; i < wanted; i++) order[i] = items[i].position;
    }
    gc_release(items);
    return GC_OK;
}

/* The positions of the least `wanted` of each row's `count` keys. A key has `width` parts, compared in turn.
 * arrays: keys, positions. parameters: rows, count, width, wanted. */
int gc_order(void *const *arrays, const int64_t *parameters) {
    return for_rows(order_rows, arrays, parameters, parameters[0], 10 * parameters[1] * parameters[2]);
}

#endif
