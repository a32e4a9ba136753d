gc_sources = files(
  'check.c',
  'collect.c',
  'expiry.c',
  'inventory.c',
  'rebuild.c',
  'schedule.c',
  'survey.c',
  'verify.c',
)
