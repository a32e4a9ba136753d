cleanrun_sources = files(
  'carry.c',
  'clean_run.c',
  'outputs.c',
  'paths.c',
  'receipt.c',
)
