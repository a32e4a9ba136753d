/* What a transaction accepts as the project whose lock it takes. */
#include "scratch.h"

#include "base/id.h"
#include "records/db.h"

static void only_an_id_can_name_the_project(void **state)
{
    const struct scratch *scratch = *state;
    const char *const wrong[] = {"", "default", "prj_'); DROP TABLE projects; --"};
    char id[ID_SIZE];
    AUTO(db_close_drop) struct db *db = NULL;
    AUTO(transaction_rollback) struct transaction transaction = {0};
    assert_succeeds(db_open("records.db", scratch->fd, &db, &e));
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_fails_with(transaction_begin(&transaction, db, wrong[i], &e), -EINVAL,
                          "without a project's id");
    id_mint(id, ID_PROJECT);
    assert_succeeds(transaction_begin(&transaction, db, id, &e));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(only_an_id_can_name_the_project),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
