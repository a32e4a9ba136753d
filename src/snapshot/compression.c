/* Contexts are kept, as making one asks for the CPU's features, which traps in a VM. */
#include "snapshot/compression.h"

#include <pthread.h>
#include <zstd.h>

#define LEVEL 1

static pthread_key_t shrinker_key, expander_key;
static bool have_keys;

static void free_shrinker(void *context)
{
    ZSTD_freeCCtx(context);
}

static void free_expander(void *context)
{
    ZSTD_freeDCtx(context);
}

static void make_keys(void)
{
    have_keys = pthread_key_create(&shrinker_key, free_shrinker) == 0 &&
                pthread_key_create(&expander_key, free_expander) == 0;
}

static void *new_shrinker(void)
{
    return ZSTD_createCCtx();
}

static void *new_expander(void)
{
    return ZSTD_createDCtx();
}

/* Returns NULL if this thread cannot keep a context. */
static void *kept_context(const pthread_key_t *key, void *(*make)(void), void (*drop)(void *))
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_keys);
    if (!have_keys)
        return NULL;
    void *context = pthread_getspecific(*key);
    if (context)
        return context;
    context = make();
    if (pthread_setspecific(*key, context) == 0)
        return context;
    drop(context);
    return NULL;
}

size_t compression_shrink(const void *plain, size_t length, void *frame, size_t room)
{
    ZSTD_CCtx *context = kept_context(&shrinker_key, new_shrinker, free_shrinker);
    size_t result = context ? ZSTD_compressCCtx(context, frame, room, plain, length, LEVEL)
                            : ZSTD_compress(frame, room, plain, length, LEVEL);
    return ZSTD_isError(result) ? 0 : result;
}

bool compression_expand(const void *frame, size_t frame_length, void *plain, size_t length)
{
    ZSTD_DCtx *context = kept_context(&expander_key, new_expander, free_expander);
    return length == (context ? ZSTD_decompressDCtx(context, plain, length, frame, frame_length)
                              : ZSTD_decompress(plain, length, frame, frame_length));
}
