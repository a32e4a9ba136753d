audit_sources += files(
  'command.c',
  'matcher.c',
  'report.c',
  'scan.c',
  'trace.c',
)
