audit_sources += files(
  'files.c',
  'formats.c',
  'give.c',
  'postgres.c',
  'redis.c',
  'sqlite.c',
  'state.c',
  'unpack.c',
)
