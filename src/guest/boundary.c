#include "guest/boundary_rows.h"

const struct crossing *boundary_row(size_t index)
{
    if (index < reported_row_count)
        return &reported_rows[index];
    index -= reported_row_count;
    return index < derived_row_count ? &derived_rows[index] : NULL;
}
