#include "command/sorting.h"

#include <string.h>

static int compare(const void *a, const void *b, void *context)
{
    row_order *const *order = context;
    return (*order)(*(json_t *const *)a, *(json_t *const *)b);
}

int sort_rows(json_t *rows, row_order *order, struct err *e)
{
    size_t count = json_array_size(rows);
    AUTO_FREE json_t **sorted = calloc(count + 1, sizeof(json_t *));
    if (!sorted)
        return err_no_memory(e);
    for (size_t i = 0; i < count; i++)
        sorted[i] = json_incref(json_array_get(rows, i));
    qsort_r(sorted, count, sizeof(json_t *), compare, &order);
    for (size_t i = 0; i < count; i++)
        json_array_set_new(rows, i, sorted[i]);
    return 0;
}

int compare_naturally(const json_t *a, const json_t *b, const char *key)
{
    const char *first = json_text(a, key), *second = json_text(b, key);
    return strverscmp(first ? first : "", second ? second : "");
}

int compare_largest_first(const json_t *a, const json_t *b, const char *key)
{
    int64_t first = json_int(a, key), second = json_int(b, key);
    return (first < second) - (first > second);
}
