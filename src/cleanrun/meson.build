cleanrun_sources = files(
  'carry.c',
  'clean_run.c',
  'paths.c',
  'receipt.c',
)
