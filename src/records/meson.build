records_sources = files(
  'db.c',
  'page.c',
  'postgres.c',
  'purge.c',
  'rows.c',
  'schema.c',
  'sqlite.c',
  'table.c',
  'transfer.c',
)
