audit_sources += files(
  'files.c',
  'give.c',
  'postgres.c',
  'sqlite.c',
  'state.c',
)
