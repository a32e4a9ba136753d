audit_sources += files(
  'files.c',
  'flags.c',
  'formats.c',
  'give.c',
  'postgres.c',
  'redis.c',
  'sqlite.c',
  'state.c',
  'unpack.c',
)
