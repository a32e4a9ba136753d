cleanrun_sources = files(
  'carry.c',
  'paths.c',
  'plan.c',
  'receipt.c',
  'run.c',
)
