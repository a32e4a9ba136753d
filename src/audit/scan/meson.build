audit_sources += files(
  'command.c',
  'matcher.c',
  'scan.c',
  'trace.c',
)
