audit_sources += files(
  'csv.c',
  'date.c',
  'keys.c',
  'ledger.c',
  'load.c',
  'templates.c',
  'text.c',
  'yaml.c',
)
