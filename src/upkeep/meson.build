upkeep_sources = files(
  'check.c',
  'collect.c',
  'inventory.c',
  'rebuild.c',
  'schedule.c',
  'survey.c',
  'verify.c',
)
