records_sources = files(
  'db.c',
  'migrate_settings.c',
  'page.c',
  'postgres.c',
  'purge.c',
  'rows.c',
  'schema.c',
  'settings.c',
  'signals.c',
  'sqlite.c',
  'table.c',
  'transfer.c',
)
