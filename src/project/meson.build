project_sources = files(
  'activity.c',
  'projects.c',
  'quota.c',
  'tenant.c',
  'token_text.c',
  'tokens.c',
)
