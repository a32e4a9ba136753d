audit_sources += files(
  'evidence.c',
  'text.c',
)
